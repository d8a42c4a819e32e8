#include "models/tokenizer/pre_tokenizer.h"

#include <optional>
#include <utility>

#include "core/status_macros.h"
#include "models/tokenizer/byte_spelling.h"
#include "models/tokenizer/pattern.h"
#include "models/tokenizer/unicode.h"

namespace lockstep::tokenization {
namespace {

using Step = PreTokenizer::Step;

// GPT-2's words, which ByteLevel implies.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What becomes of a delimiter.
enum class Behavior {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous,
};

absl::StatusOr<Behavior> ParseBehavior(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view name, field.String("Isolated"));
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  return field.Unsupported(
      Quoted(name),
      "Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
}

// Whether two neighbouring segments stay in one piece.
bool Joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::kMergedWithPrevious:
      return !left_is_delimiter && right_is_delimiter;
    case Behavior::kMergedWithNext:
      return left_is_delimiter && !right_is_delimiter;
    case Behavior::kContiguous:
      return left_is_delimiter == right_is_delimiter;
    default:
      return false;
  }
}

struct Splitter {
  Pattern pattern;
  Behavior behavior;
  bool invert = false;  // The delimiters are what the pattern does not match.

  absl::Status operator()(Piece piece, PieceSink sink) const {
    size_t begin = 0;
    bool after_delimiter = false;
    const auto cut = [&](size_t end) {
      const Piece part = piece.Slice(std::exchange(begin, end), end);
      const bool removed = after_delimiter && behavior == Behavior::kRemoved;
      return removed || part.text.empty() ? absl::OkStatus() : sink(part);
    };
    RETURN_IF_ERROR(pattern.ForEachSegment(
        piece.text, [&](Pattern::Range segment, bool is_match) {
          const bool is_delimiter = is_match != invert;
          if (!Joins(behavior, after_delimiter, is_delimiter)) {
            RETURN_IF_ERROR(cut(segment.begin));
          }
          after_delimiter = is_delimiter;
          return absl::OkStatus();
        }));
    return cut(piece.text.size());
  }
};

absl::Status PrefixSpace(Piece piece, PieceSink sink) {
  if (piece.text.starts_with(' ')) return sink(piece);
  return sink({" " + std::string(piece.text), piece.starts_input});
}

absl::Status SpellBytes(Piece piece, PieceSink sink) {
  return sink({ToByteLevel(piece.text), piece.starts_input});
}

absl::StatusOr<std::vector<Step>> ByteLevelSteps(const Field& field) {
  ASSIGN_OR_RETURN(const bool prefix, field["add_prefix_space"].Bool());
  ASSIGN_OR_RETURN(const bool use_regex, field["use_regex"].Bool(true));
  std::vector<Step> steps;
  if (prefix) steps.emplace_back(PrefixSpace);
  if (use_regex) {
    ASSIGN_OR_RETURN(Pattern words, Pattern::Regex(kByteLevelWords));
    steps.emplace_back(Splitter{std::move(words), Behavior::kIsolated});
  }
  steps.emplace_back(SpellBytes);
  return steps;
}

absl::StatusOr<std::vector<Step>> MetaspaceSteps(const Field& field) {
  ASSIGN_OR_RETURN(const Metaspace metaspace, Metaspace::FromField(field));
  ASSIGN_OR_RETURN(const bool split, field["split"].Bool(true));
  std::vector<Step> steps;
  steps.emplace_back([metaspace, space = Pattern::Literal(" ")](
                         Piece piece, PieceSink sink) -> absl::Status {
    ASSIGN_OR_RETURN(std::string text,
                     space.ReplaceAll(piece.text, metaspace.marker));
    const bool prepend =
        metaspace.prepend == Metaspace::Prepend::kAlways ||
        (metaspace.prepend == Metaspace::Prepend::kFirst && piece.starts_input);
    if (prepend && !text.starts_with(metaspace.marker)) {
      text.insert(0, metaspace.marker);
    }
    return sink({text, piece.starts_input});
  });
  if (split) {
    steps.emplace_back(Splitter{Pattern::Literal(metaspace.marker),
                                Behavior::kMergedWithNext});
  }
  return steps;
}

absl::StatusOr<std::vector<Step>> SplitSteps(const Field& field) {
  ASSIGN_OR_RETURN(Pattern pattern, Pattern::FromField(field["pattern"]));
  ASSIGN_OR_RETURN(const Behavior behavior, ParseBehavior(field["behavior"]));
  ASSIGN_OR_RETURN(const bool invert, field["invert"].Bool(false));
  return std::vector<Step>{Splitter{std::move(pattern), behavior, invert}};
}

Step SplitAt(bool (*is_delimiter)(char32_t), Behavior behavior) {
  return Splitter{Pattern::CharClass(is_delimiter), behavior};
}

absl::StatusOr<std::vector<Step>> ParseSteps(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view type, field["type"].String());
  if (type == "ByteLevel") return ByteLevelSteps(field);
  if (type == "Metaspace") return MetaspaceSteps(field);
  if (type == "Split") return SplitSteps(field);
  if (type == "Digits") {
    ASSIGN_OR_RETURN(const bool each, field["individual_digits"].Bool());
    return std::vector{
        SplitAt(IsNumeric, each ? Behavior::kIsolated : Behavior::kContiguous)};
  }
  if (type == "Punctuation") {
    ASSIGN_OR_RETURN(const Behavior behavior, ParseBehavior(field["behavior"]));
    return std::vector{SplitAt(IsPunctuation, behavior)};
  }
  if (type == "Whitespace") {
    return std::vector{SplitAt(IsWhiteSpace, Behavior::kRemoved),
                       SplitAt(IsWordCharacter, Behavior::kContiguous)};
  }
  if (type == "WhitespaceSplit") {
    return std::vector{SplitAt(IsWhiteSpace, Behavior::kRemoved)};
  }
  return field["type"].Unsupported(
      Quoted(type),
      "ByteLevel, Metaspace, Split, Digits, Punctuation, Whitespace, "
      "WhitespaceSplit and Sequence");
}

}  // namespace

absl::StatusOr<Metaspace> Metaspace::FromField(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view marker,
                   field["replacement"].Character());
  // Older files have `add_prefix_space` in place of a scheme.
  ASSIGN_OR_RETURN(const bool prefix, field["add_prefix_space"].Bool(true));
  ASSIGN_OR_RETURN(const std::string_view scheme,
                   field["prepend_scheme"].String(prefix ? "always" : "never"));
  if (scheme == "never") return Metaspace{std::string(marker), Prepend::kNever};
  if (!prefix)
    return field.Wrong("add_prefix_space contradicts prepend_scheme");
  if (scheme == "first") return Metaspace{std::string(marker), Prepend::kFirst};
  if (scheme == "always") return Metaspace{std::string(marker)};
  return field["prepend_scheme"].Unsupported(Quoted(scheme),
                                             "always, first and never");
}

absl::StatusOr<PreTokenizer> PreTokenizer::FromField(const Field& field) {
  ASSIGN_OR_RETURN(const std::vector<Field> entries,
                   field.Steps("pretokenizers"));
  PreTokenizer pre_tokenizer;
  for (const Field& entry : entries) {
    ASSIGN_OR_RETURN(std::vector<Step> steps, ParseSteps(entry));
    for (Step& step : steps) pre_tokenizer.steps_.push_back(std::move(step));
  }
  return pre_tokenizer;
}

absl::Status PreTokenizer::SplitFrom(size_t step, Piece piece,
                                     PieceSink on_word) const {
  if (step == steps_.size()) return on_word(piece);
  return steps_[step](
      piece, [&](Piece part) { return SplitFrom(step + 1, part, on_word); });
}

}  // namespace lockstep::tokenization
