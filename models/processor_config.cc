#include "models/processor_config.h"

#include <utility>

#include "core/status_macros.h"

namespace lockstep {
namespace {

absl::Status ReadProcessorPart(const std::filesystem::path& file,
                               ProcessorConfig::Part& part,
                               std::string& canonical) {
  absl::StatusOr<ConfigReader> json = ConfigReader::Load(file);
  canonical += '\n';
  if (absl::IsNotFound(json.status())) return absl::OkStatus();
  ASSIGN_OR_RETURN(part.json, std::move(json));
  part.file = file;
  canonical += part.json.Canonical();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ProcessorConfig> ProcessorConfig::Load(
    const std::filesystem::path& folder) {
  constexpr const char* kNested = "image_processor";
  ProcessorConfig config;
  RETURN_IF_ERROR(ReadProcessorPart(folder / "processor_config.json",
                                    config.processor, config.canonical));
  if (config.processor.json.Has(kNested)) {
    config.images.file = config.processor.file;
    ASSIGN_OR_RETURN(
        config.images.json,
        WithContext(config.processor.json.Object(kNested), config.images.file));
  } else {
    RETURN_IF_ERROR(ReadProcessorPart(folder / "preprocessor_config.json",
                                      config.images, config.canonical));
  }
  return config;
}

}  // namespace lockstep
