#include "models/text_assets.h"

#include <string>
#include <utility>

#include "core/file.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// Leaves `content` empty if the file is absent.
absl::Status TakeIfPresent(const std::filesystem::path& file,
                           absl::StatusOr<std::string> read,
                           std::string& content) {
  if (absl::IsNotFound(read.status())) return absl::OkStatus();
  ASSIGN_OR_RETURN(content, std::move(read));
  if (!content.empty()) return absl::OkStatus();
  return Invalid("%s is empty; download it again, or remove it", file.native());
}

absl::Status ReadSentencePiece(const std::filesystem::path& folder,
                               const TextConfig& config, TextAssets& assets) {
  constexpr size_t kMaxBytes = size_t{16} << 20;
  const std::filesystem::path model = folder / "tokenizer.model";
  RETURN_IF_ERROR(TakeIfPresent(model, ReadBinaryFile(model, kMaxBytes),
                                assets.tokenizer_model));
  if (assets.tokenizer_model.empty()) return absl::OkStatus();
  assets.tokenizer_class = config.tokenizer_class;
  const std::filesystem::path added = folder / "added_tokens.json";
  return TakeIfPresent(added, ReadTextFile(added, kMaxBytes),
                       assets.added_tokens_json);
}

}  // namespace

absl::StatusOr<TextAssets> ReadTextAssets(const std::filesystem::path& folder,
                                          const TextConfig& config) {
  TextAssets assets;
  for (const auto& [name, text] :
       {std::pair{"tokenizer.json", &assets.tokenizer_json},
        {"tokenizer_config.json", &assets.tokenizer_config_json},
        {"special_tokens_map.json", &assets.special_tokens_map_json},
        {"chat_template.jinja", &assets.chat_template_jinja},
        {"generation_config.json", &assets.generation_config_json}}) {
    RETURN_IF_ERROR(
        TakeIfPresent(folder / name, ReadTextFile(folder / name), *text));
  }
  if (assets.tokenizer_json.empty()) {
    RETURN_IF_ERROR(ReadSentencePiece(folder, config, assets));
  }
  return assets;
}

}  // namespace lockstep
