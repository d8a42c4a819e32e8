#ifndef LOCKSTEP_SERVICES_CLI_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_FLAGS_H_

#include <string>

#include "absl/flags/declare.h"
#include "absl/status/statusor.h"
#include "worker/engine_options.h"

// The flags that several commands share. Users spell them with dashes.

ABSL_DECLARE_FLAG(std::string, model);  // Empty unless given.
ABSL_DECLARE_FLAG(std::string, grpc);

// The engine flags: one for each field of EngineOptions.
ABSL_DECLARE_FLAG(bool, random_weights);
ABSL_DECLARE_FLAG(std::string, device);
ABSL_DECLARE_FLAG(int, threads);
ABSL_DECLARE_FLAG(int, context);
ABSL_DECLARE_FLAG(int, kv_cache_tokens);
ABSL_DECLARE_FLAG(std::string, kv_cache_dtype);
ABSL_DECLARE_FLAG(int, max_batch_tokens);
ABSL_DECLARE_FLAG(int, max_interleaved_tokens);
ABSL_DECLARE_FLAG(int, max_running);
ABSL_DECLARE_FLAG(int, max_waiting);

namespace lockstep {

// The engine flags, each checked against its range. `model_name` and
// `model_folder` stay empty, for the caller to locate from --model.
absl::StatusOr<EngineOptions> EngineOptionsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_FLAGS_H_
