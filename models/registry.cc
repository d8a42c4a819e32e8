#include "models/registry.h"

#include <map>

#include "absl/strings/str_join.h"

namespace lockstep {
namespace {

std::map<std::string, ArchitectureParser>& Families() {
  static auto& families = *new std::map<std::string, ArchitectureParser>;
  return families;
}

}  // namespace

bool RegisterFamily(const std::string& model_type, ArchitectureParser parse) {
  CHECK(Families().emplace(model_type, parse).second);
  return true;
}

absl::StatusOr<Architecture> ParseArchitecture(
    const std::string& model_type, const ConfigReader& json,
    const WeightSource& weights,
    const absl::StatusOr<ProcessorConfig>& processor) {
  const auto family = Families().find(model_type);
  if (family == Families().end()) {
    return Error(
        absl::StatusCode::kUnimplemented,
        "`model_type` is \"%s\"; the supported types are %s", model_type,
        absl::StrJoin(
            Families(), ", ",
            [](std::string* out, const auto& entry) { *out += entry.first; }));
  }
  ASSIGN_OR_RETURN(Architecture architecture,
                   family->second(json, weights, processor));
  RETURN_IF_ERROR(CheckSizes(architecture.config));
  return architecture;
}

}  // namespace lockstep
