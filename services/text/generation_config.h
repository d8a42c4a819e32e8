#ifndef LOCKSTEP_SERVICES_TEXT_GENERATION_CONFIG_H_
#define LOCKSTEP_SERVICES_TEXT_GENERATION_CONFIG_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/sampling_params.h"
#include "core/token.h"

namespace lockstep {

// What a model's generation_config.json asks for.
struct GenerationConfig {
  SamplingParams sampling;  // Without a seed.
  std::vector<TokenId> eos_tokens;
  std::vector<TokenId> suppress_tokens;
};

// Empty text gives the defaults. Errors name the file and the field.
absl::StatusOr<GenerationConfig> ParseGenerationConfig(std::string_view text);

// What `options` set, and `defaults` for the rest. It has no seed.
SamplingParams ChooseSampling(const GenerateOptions& options,
                              const SamplingParams& defaults);

// Names and blames the field that is out of its range.
absl::Status CheckSamplingParams(const SamplingParams& sampling);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_GENERATION_CONFIG_H_
