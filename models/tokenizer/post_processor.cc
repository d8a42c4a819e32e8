#include "models/tokenizer/post_processor.h"

#include <optional>
#include <string_view>

#include "core/status_macros.h"

namespace lockstep::tokenization {
namespace {

constexpr size_t kMaxIds = 1024;

absl::Status AppendIds(const Field& list, int id_limit,
                       std::vector<TokenId>& ids) {
  ASSIGN_OR_RETURN(const std::vector<Field> elements, list.List());
  for (const Field& element : elements) {
    ASSIGN_OR_RETURN(const TokenId id, element.Index());
    if (id >= id_limit) return element.Wrong("no token has this id");
    if (ids.size() == kMaxIds) {
      return list.Wrong(absl::StrFormat("more than %d tokens", kMaxIds));
    }
    ids.push_back(id);
  }
  return absl::OkStatus();
}

absl::StatusOr<PostProcessor> ParseTemplate(const Field& field, int id_limit) {
  ASSIGN_OR_RETURN(const std::vector<Field> items, field["single"].List());
  if (items.size() > kMaxIds) {
    return field["single"].Wrong(
        absl::StrFormat("more than %d items", kMaxIds));
  }
  PostProcessor processor;
  int texts = 0;
  for (const Field& item : items) {
    if (item["Sequence"].present()) {
      ++texts;
      continue;
    }
    ASSIGN_OR_RETURN(const std::string_view name,
                     item["SpecialToken"]["id"].String());
    RETURN_IF_ERROR(AppendIds(field["special_tokens"][name]["ids"], id_limit,
                              texts == 0 ? processor.before : processor.after));
  }
  if (texts != 1) return field["single"].Wrong("expected exactly one Sequence");
  return processor;
}

// Older files name no type, which then follows from the step's fields.
std::optional<std::string_view> ImpliedProcessorType(const Field& field) {
  if (field["single"].present()) return "TemplateProcessing";
  return std::nullopt;
}

}  // namespace

absl::StatusOr<PostProcessor> PostProcessor::FromField(const Field& field,
                                                       int id_limit) {
  ASSIGN_OR_RETURN(const std::vector<Field> steps, field.Steps("processors"));
  std::optional<PostProcessor> processor;
  for (const Field& step : steps) {
    ASSIGN_OR_RETURN(const std::string_view type,
                     step["type"].String(ImpliedProcessorType(step)));
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (type != "TemplateProcessing") {
      return step["type"].Unsupported(
          Quoted(type), "ByteLevel, TemplateProcessing and Sequence");
    }
    if (processor) return step.Unsupported("a second template", "one");
    ASSIGN_OR_RETURN(processor, ParseTemplate(step, id_limit));
  }
  return processor.value_or(PostProcessor());
}

}  // namespace lockstep::tokenization
