#include "models/tokenizer/normalizer.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "core/status_macros.h"
#include "models/tokenizer/character_map.h"
#include "models/tokenizer/pattern.h"
#include "models/tokenizer/unicode.h"

namespace lockstep::tokenization {
namespace {

Normalizer::Step UnicodeStep(NormalForm form) {
  return [form](NormalizedText& normal) {
    normal.text = ToNormalForm(normal.text, form);
    return absl::OkStatus();
  };
}

absl::Status Lowercase(NormalizedText& normal) {
  normal.text = ToLowercase(normal.text);
  return absl::OkStatus();
}

absl::StatusOr<Normalizer::Step> StripStep(const Field& field) {
  ASSIGN_OR_RETURN(const bool left, field["strip_left"].Bool());
  ASSIGN_OR_RETURN(const bool right, field["strip_right"].Bool());
  return [left, right](NormalizedText& normal) {
    std::string_view kept = normal.text;
    if (left) kept = WithoutLeadingSpace(kept);
    if (kept.size() < normal.text.size()) normal.starts_input = false;
    if (right) kept = WithoutTrailingSpace(kept);
    normal.text = std::string(kept);
    return absl::OkStatus();
  };
}

absl::StatusOr<Normalizer::Step> PrependStep(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view prefix, field["prepend"].String());
  return [prefix = std::string(prefix)](NormalizedText& normal) {
    if (!normal.text.empty()) normal.text.insert(0, prefix);
    return absl::OkStatus();
  };
}

// `tokenizers` places a replacement at the last character that it replaces, so
// the text may no longer begin where the input does.
bool ReplacingMovesStart(const Pattern& pattern, std::string_view text,
                         std::string_view content) {
  bool moves = false;
  pattern
      .ForEachSegment(text,
                      [&](Pattern::Range first, bool is_match) {
                        const size_t kept =
                            content.empty() ? 0 : CharAt(text, 0).size;
                        moves = is_match && first.end > kept;
                        return absl::CancelledError();  // One is enough.
                      })
      .IgnoreError();
  return moves;
}

absl::StatusOr<Normalizer::Step> ReplaceStep(const Field& field) {
  ASSIGN_OR_RETURN(Pattern pattern, Pattern::FromField(field["pattern"]));
  ASSIGN_OR_RETURN(const std::string_view content, field["content"].String());
  return [pattern = std::move(pattern), content = std::string(content)](
             NormalizedText& normal) -> absl::Status {
    normal.starts_input = normal.starts_input &&
                          !ReplacingMovesStart(pattern, normal.text, content);
    ASSIGN_OR_RETURN(normal.text, pattern.ReplaceAll(normal.text, content));
    return absl::OkStatus();
  };
}

absl::StatusOr<Normalizer::Step> PrecompiledStep(const Field& field) {
  const Field table = field["precompiled_charsmap"];
  ASSIGN_OR_RETURN(const std::string_view base64, table.String());
  std::string bytes;
  if (!absl::Base64Unescape({base64.data(), base64.size()}, &bytes)) {
    return table.Wrong("expected base64");
  }
  ASSIGN_OR_RETURN(CharacterMap map,
                   WithContext(CharacterMap::Parse(bytes), table.path()));
  return [map = std::move(map)](NormalizedText& normal) -> absl::Status {
    ASSIGN_OR_RETURN(normal.text, map.Apply(normal.text));
    return absl::OkStatus();
  };
}

// Older files name no type, which then follows from the step's fields.
std::optional<std::string_view> ImpliedNormalizerType(const Field& field) {
  if (field["strip_left"].present()) return "Strip";
  if (field["prepend"].present()) return "Prepend";
  if (field["pattern"].present()) return "Replace";
  return std::nullopt;
}

absl::StatusOr<Normalizer::Step> ParseNormalizerStep(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view type,
                   field["type"].String(ImpliedNormalizerType(field)));
  if (type == "NFC") return UnicodeStep({.compose = true});
  if (type == "NFD") return UnicodeStep({});
  if (type == "NFKC") {
    return UnicodeStep({.compatibility = true, .compose = true});
  }
  if (type == "NFKD") return UnicodeStep({.compatibility = true});
  if (type == "Lowercase") return Normalizer::Step(Lowercase);
  if (type == "Strip") return StripStep(field);
  if (type == "Prepend") return PrependStep(field);
  if (type == "Replace") return ReplaceStep(field);
  if (type == "Precompiled") return PrecompiledStep(field);
  return field["type"].Unsupported(
      Quoted(type),
      "NFC, NFD, NFKC, NFKD, Lowercase, Strip, Prepend, Replace, Precompiled "
      "and Sequence");
}

}  // namespace

absl::StatusOr<Normalizer> Normalizer::FromField(const Field& field) {
  ASSIGN_OR_RETURN(const std::vector<Field> steps, field.Steps("normalizers"));
  Normalizer normalizer;
  for (const Field& step : steps) {
    ASSIGN_OR_RETURN(normalizer.steps_.emplace_back(),
                     ParseNormalizerStep(step));
  }
  return normalizer;
}

absl::StatusOr<NormalizedText> Normalizer::Apply(Piece piece) const {
  NormalizedText normal{std::string(piece.text), piece.starts_input};
  for (const Step& step : steps_) RETURN_IF_ERROR(step(normal));
  return normal;
}

}  // namespace lockstep::tokenization
