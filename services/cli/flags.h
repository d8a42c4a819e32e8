#ifndef LOCKSTEP_SERVICES_CLI_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_FLAGS_H_

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/declare.h"
#include "absl/status/statusor.h"
#include "core/logging.h"
#include "models/hub/hub.h"
#include "services/cli/command_line.h"
#include "worker/engine_options.h"
#include "worker/rpc/group_options.h"

// The flags that several commands share. Users spell them with dashes.

ABSL_DECLARE_FLAG(std::string, model);       // Empty unless given.
ABSL_DECLARE_FLAG(std::string, model_name);  // Empty unless given.
ABSL_DECLARE_FLAG(std::string, grpc);
ABSL_DECLARE_FLAG(std::string, http);

// One of the engine flags, which mirror the fields of EngineOptions.
ABSL_DECLARE_FLAG(std::string, device);

namespace lockstep {

inline constexpr int kMaxReplicas = 64;
inline constexpr int kMaxRanks = 256;

// The engine flags, each checked against its range. `model_name` and
// `model_folder` stay empty, for the caller to locate from --model. They are
// for number `index` of the `ranks` that --gpus is to list.
absl::StatusOr<EngineOptions> EngineOptionsFromFlags(int index = 0,
                                                     int ranks = 1);

// The entries of --gpus. Empty if it is not given.
absl::StatusOr<std::vector<int>> GpusFromFlags();

// Their names, for a command to list and for `serve` to pass on.
std::span<const FlagUse> EngineFlags();

// Finds a --model, downloading what the engine flags need of it.
absl::StatusOr<ModelLocation> LocateModelForEngine(std::string_view model);

// `given`, or if that is empty the model's own name. It must be UTF-8.
absl::StatusOr<std::string> ChooseModelName(const std::string& given,
                                            const ModelLocation& model);

// Those two for --model and --model-name.
absl::Status LocateModelFromFlags(EngineOptions& options);

// --tp, --join-timeout, --step-timeout, --transport and --stream-interval.
absl::StatusOr<GroupOptions> GroupOptionsFromFlags();

absl::StatusOr<std::chrono::milliseconds> DrainTimeoutFromFlags();

// An error that names `flag` unless `seconds` is from `least` to `most`.
absl::StatusOr<std::chrono::milliseconds> Timeout(std::string_view flag,
                                                  double seconds, double least,
                                                  double most = 1e6);

absl::StatusOr<LogLevel> LogLevelFromFlags();
absl::StatusOr<LogFormat> LogFormatFromFlags();

// An error that names `flag` unless `address` has a port or is a Unix socket.
absl::Status CheckPeerAddress(std::string_view flag, std::string_view address);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_FLAGS_H_
