#ifndef LOCKSTEP_MODELS_TOKENIZER_FIELD_H_
#define LOCKSTEP_MODELS_TOKENIZER_FIELD_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/json_tape.h"

namespace lockstep::tokenization {

// Tables are indexed by id, so a larger one is refused.
inline constexpr TokenId kMaxTokenId = (1 << 22) - 1;

// Matching may read a token's length ahead from every byte of a text.
inline constexpr size_t kMaxTokenBytes = 1024;

// A value in tokenizer.json. Its errors give its path, such as "model.vocab".
// The views that it returns last as long as any Field of the file.
class Field {
 public:
  using StringPair = std::pair<std::string_view, std::string_view>;

  static absl::StatusOr<Field> Parse(std::string_view json);

  // A member of an object. A missing one is absent, and so is a null.
  Field operator[](std::string_view key) const;
  bool present() const;

  // `if_absent` makes the field optional.
  absl::StatusOr<bool> Bool(std::optional<bool> if_absent = {}) const;
  absl::StatusOr<double> Number(std::optional<double> if_absent = {}) const;
  absl::StatusOr<std::string_view> String(
      std::optional<std::string_view> if_absent = {}) const;
  absl::StatusOr<std::string_view> Character() const;
  // A whole number from 0 to kMaxTokenId.
  absl::StatusOr<int> Index() const;
  absl::StatusOr<std::vector<Field>> List() const;
  // An object whose values are token ids.
  absl::StatusOr<std::vector<std::pair<std::string_view, TokenId>>> IdMap()
      const;
  // A list of ["token", score], in the order of their ids.
  absl::StatusOr<std::vector<std::pair<std::string_view, double>>>
  ScoredTokens() const;
  // A list of merges, each spelled "a b" or ["a", "b"].
  absl::StatusOr<std::vector<StringPair>> Merges() const;

  // The steps of a stage in order: none if it is absent, and those in the list
  // `sequence_key` if it is a Sequence.
  absl::StatusOr<std::vector<Field>> Steps(std::string_view sequence_key) const;

  // Errors about this field: InvalidArgument, and Unimplemented.
  absl::Status Wrong(std::string_view problem) const;
  absl::Status Unsupported(std::string_view what,
                           std::string_view supported) const;

  const std::string& path() const { return path_; }

 private:
  Field(std::shared_ptr<const JsonNode> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  bool Is(JsonNode::Kind kind) const;
  Field Element(const JsonNode* node, size_t index) const;
  absl::Status Expected(std::string_view kind) const;

  std::shared_ptr<const JsonNode> value_;  // Shares the whole file.
  std::string path_;
};

// Blames `field` if `token` is longer than kMaxTokenBytes.
absl::Status CheckTokenLength(std::string_view token, const Field& field);

// `text` in quotes, escaped and cut short, for an error message.
std::string Quoted(std::string_view text);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_FIELD_H_
