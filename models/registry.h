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
#include "models/text_config.h"

namespace lockstep {

// A family's reading of one config.json, from which any shard can be built.
struct Architecture {
  TextConfig config;
  std::function<std::unique_ptr<Model>(const Placement&)> build;
};

using ArchitectureParser =
    absl::StatusOr<Architecture> (*)(const ConfigReader&, const WeightSource&);

// Only for static initialization, through the macro below.
bool RegisterFamily(const std::string& model_type, ArchitectureParser parse);

// Has the family of `model_type` read `json`. An unknown family's error lists
// the known ones.
absl::StatusOr<Architecture> ParseArchitecture(const std::string& model_type,
                                               const ConfigReader& json,
                                               const WeightSource& weights);

// `CreateConfig` returns a TextConfig, or a family's own struct derived from
// it. It takes the JSON, and also the weights if it must ask which tensors they
// have.
template <typename ModelClass, auto CreateConfig>
absl::StatusOr<Architecture> ParseFamily(const ConfigReader& json,
                                         const WeightSource& weights) {
  const auto create = [&] {
    if constexpr (std::is_invocable_v<decltype(CreateConfig), ConfigReader>) {
      return CreateConfig(json);
    } else {
      return CreateConfig(json, weights);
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
