#ifndef LOCKSTEP_MODELS_REGISTRY_H_
#define LOCKSTEP_MODELS_REGISTRY_H_

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "models/config_reader.h"
#include "models/model.h"
#include "models/processor_config.h"
#include "models/text_config.h"

namespace lockstep {

// A family's reading of one config.json, from which any shard can be built.
struct Architecture {
  TextConfig config;
  std::function<std::unique_ptr<Model>(const Placement&)> build;
};

using ArchitectureParser =
    absl::StatusOr<Architecture> (*)(const ConfigReader&, const WeightSource&,
                                     const absl::StatusOr<ProcessorConfig>&);

// Only for static initialization, through the macro below.
bool RegisterFamily(const std::string& model_type, ArchitectureParser parse);

// Has the family of `model_type` read `json`. An unknown family's error lists
// the known ones. An error in `processor` matters only to a family that reads
// it.
absl::StatusOr<Architecture> ParseArchitecture(
    const std::string& model_type, const ConfigReader& json,
    const WeightSource& weights,
    const absl::StatusOr<ProcessorConfig>& processor = ProcessorConfig());

// `CreateConfig` returns a TextConfig, or a family's own struct derived from
// it. It takes as many as it needs of the JSON, the weights (to ask which
// tensors they have) and the processor's settings.
template <typename ModelClass, auto CreateConfig>
absl::StatusOr<Architecture> ParseFamily(
    const ConfigReader& json, const WeightSource& weights,
    const absl::StatusOr<ProcessorConfig>& processor) {
  const auto create = [&] {
    using Create = decltype(CreateConfig);
    if constexpr (std::is_invocable_v<Create, ConfigReader>) {
      return CreateConfig(json);
    } else if constexpr (std::is_invocable_v<Create, ConfigReader,
                                             const WeightSource&>) {
      return CreateConfig(json, weights);
    } else {
      return CreateConfig(json, weights, processor);
    }
  };
  ASSIGN_OR_RETURN(const auto config, create());
  return Architecture{config, [config](const Placement& placement) {
                        return std::make_unique<ModelClass>(config, placement);
                      }};
}

}  // namespace lockstep

#define LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(model_type, Class, CreateConfig) \
  [[maybe_unused]] static const bool LOCKSTEP_CONCAT(kRegistered,          \
                                                     __COUNTER__) =        \
      ::lockstep::RegisterFamily(#model_type,                              \
                                 ::lockstep::ParseFamily<Class, CreateConfig>)

#endif  // LOCKSTEP_MODELS_REGISTRY_H_
