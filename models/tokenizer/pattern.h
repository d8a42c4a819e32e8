#ifndef LOCKSTEP_MODELS_TOKENIZER_PATTERN_H_
#define LOCKSTEP_MODELS_TOKENIZER_PATTERN_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "models/tokenizer/field.h"

namespace lockstep::tokenization {

// Something to look for in UTF-8 text. Immutable and thread-safe.
class Pattern {
 public:
  // The bytes [begin, end) of a text.
  struct Range {
    size_t begin;
    size_t end;
  };

  static Pattern Literal(std::string_view literal);
  // Matches one character at a time.
  static Pattern CharClass(bool (*is_member)(char32_t));
  // `regex` is in Oniguruma's dialect, as in tokenizer.json.
  static absl::StatusOr<Pattern> Regex(std::string_view regex);
  // Reads {"String": ...} or {"Regex": ...}. Lockstep's own {"Strings": [...]}
  // matches the longest of more literals than a regular expression can hold.
  static absl::StatusOr<Pattern> FromField(const Field& field);

  // Visits, in order, the matches and the stretches between them. Besides
  // `visit`, only a regular expression that backtracks too much can fail.
  absl::Status ForEachSegment(
      std::string_view text,
      absl::FunctionRef<absl::Status(Range, bool is_match)> visit) const;

  absl::StatusOr<std::string> ReplaceAll(std::string_view text,
                                         std::string_view replacement) const;

 private:
  // Finds the first match that starts at `from` or later.
  using Finder = std::function<absl::StatusOr<std::optional<Range>>(
      std::string_view text, size_t from)>;

  static absl::StatusOr<Pattern> AnyOf(const Field& literals);

  explicit Pattern(Finder find) : find_(std::move(find)) {}

  Finder find_;
  bool needs_stand_ins_ = false;  // See new_characters.h.
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_PATTERN_H_
