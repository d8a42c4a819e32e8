#include "services/cli/fronts.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "absl/flags/flag.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "services/cli/access_flags.h"
#include "services/cli/commands_to_try.h"
#include "services/cli/flags.h"
#include "services/cli/limit_flags.h"

ABSL_FLAG(bool, vllm_metrics, false,
          "Also exports series under vLLM's names, for the Kubernetes "
          "inference gateway");

namespace lockstep {
namespace {

bool HttpIsOff() { return absl::GetFlag(FLAGS_http) == "off"; }

// The usual soft limit, 1024, would end connections long before ours does.
void MakeRoomForConnections(int per_front) {
  constexpr rlim_t kOtherFiles = 1024;
  const rlim_t needed = (HttpIsOff() ? 1 : 2) * per_front + kOtherFiles;
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed) return;
  files.rlim_cur = std::min(needed, files.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur == needed) return;
  LogLine(IsGiven("max-connections") ? LogLevel::kWarning : LogLevel::kInfo,
          absl::StrFormat("--max-connections %d needs %d open files, but "
                          "`ulimit -Hn` allows %d",
                          per_front, needed, files.rlim_max));
}

void WarnIfExposed(const std::string& address, const FrontState& state) {
  if (rpc::IsLocalAddress(address)) return;
  if (!state.access.has_api_keys()) {
    LogWarning("%s is open to the network with no API key; see --api-key-file",
               address);
  }
  if (state.access.has_keys() && !state.tls.enabled()) {
    LogWarning("keys sent to %s cross the network unencrypted; see --tls-cert",
               address);
  }
}

// Null if there is to be none.
absl::StatusOr<std::unique_ptr<OpenAiServer>> ListenForHttp(FrontState& state) {
  if (HttpIsOff()) return nullptr;
  auto server = OpenAiServer::Listen(absl::GetFlag(FLAGS_http), state);
  if (server.ok() || IsGiven("http")) return server;
  // Whoever wants gRPC alone should not have to care who holds this port.
  LogWarning("serving without HTTP, unless --http is given: %s",
             server.status().message());
  return nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<FrontState>> FrontStateFromFlags() {
  ASSIGN_OR_RETURN(const ServerLimits limits, ServerLimitsFromFlags());
  ASSIGN_OR_RETURN(Credentials credentials, TakeServerCredentials());
  return std::make_unique<FrontState>(
      limits, Access(credentials.api_keys, credentials.admin_keys),
      std::move(credentials.tls),
      absl::GetFlag(FLAGS_vllm_metrics) ? SeriesNames::kOwnAndVllm
                                        : SeriesNames::kOwn);
}

absl::StatusOr<Fronts> Fronts::Listen(FrontState& state, ModelHost& host,
                                      Stopwatch& stopwatch) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<RouterServer> grpc,
      RouterServer::Listen(absl::GetFlag(FLAGS_grpc), state, host));
  ASSIGN_OR_RETURN(std::unique_ptr<OpenAiServer> http, ListenForHttp(state));
  LogInfo("listening on %s after %.2f s", grpc->address(), stopwatch.Lap());
  MakeRoomForConnections(state.limits.max_connections);
  WarnIfExposed(grpc->address(), state);
  if (http != nullptr) {
    LogInfo("the OpenAI API is at %s/v1",
            HttpUrl(http->address(), state.tls.enabled()));
    WarnIfExposed(http->address(), state);
  }
  return Fronts(state, std::move(grpc), std::move(http));
}

Fronts::Fronts(FrontState& state, std::unique_ptr<RouterServer> grpc,
               std::unique_ptr<OpenAiServer> http)
    : state_(state), grpc_(std::move(grpc)), http_(std::move(http)) {}

void Fronts::Announce(const Stopwatch& stopwatch) const {
  const auto entries = state_.models.List();
  if (!entries.ok()) return;
  for (const ServedModels::Entry& entry : *entries) {
    LogInfo("serving %s on %s after %.2f s", entry.name, grpc_->address(),
            stopwatch.Total());
  }
  const auto model = state_.models.Find("");
  if (!model.ok()) return;
  for (const std::string& command :
       CommandsToTry({.grpc = grpc_->address(),
                      .http = http_ == nullptr ? "" : http_->address(),
                      .tls = state_.tls.enabled(),
                      .needs_key = state_.access.has_api_keys()},
                     (*model)->Support())) {
    LogInfo("try: %s", command);
  }
}

void Fronts::Drain(const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds kPoll{10};
  constexpr std::chrono::seconds kReadingGrace{1};
  state_.admission.Close();
  state_.models.StopBeingReady();
  if (state_.admission.open() == 0) return;
  LogInfo("draining: %d requests are open", state_.admission.open());
  while (state_.admission.open() > 0) {
    if (stop.stop_requested()) return;
    std::this_thread::sleep_for(kPoll);
  }
  // A gRPC client writes as it reads. Were its socket closed, that would reset
  // the connection, and the end of an answer could be lost.
  grpc_->Shutdown(kReadingGrace);
}

void Fronts::Shutdown() const {
  if (http_ != nullptr) http_->Shutdown();
  grpc_->Shutdown();
}

}  // namespace lockstep
