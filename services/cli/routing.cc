#include "services/cli/routing.h"

#include <cerrno>  // program_invocation_name
#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/command_line.h"
#include "services/cli/flags.h"
#include "services/cli/stop_signals.h"
#include "services/router/replica_pool.h"

namespace lockstep {
namespace {

absl::StatusOr<std::unique_ptr<ReplicaPool>> ConnectPool(
    ServedModels& models, std::span<const std::string> workers,
    std::chrono::steady_clock::time_point deadline) {
  std::vector<std::unique_ptr<RemoteEngine>> replicas;
  for (const std::string& address : workers) {
    auto replica = RemoteEngine::Connect(address, deadline);
    if (absl::IsDeadlineExceeded(replica.status())) {
      return Error(replica.status().code(),
                   "%s; start it, or raise --join-timeout",
                   replica.status().message());
    }
    RETURN_IF_ERROR(replica.status());
    replicas.push_back(*std::move(replica));
  }
  const std::string name = replicas.front()->info().model_name;
  return ReplicaPool::Create(
      std::move(replicas),
      [&models, name](bool healthy) { models.SetLive(name, healthy); });
}

// Where a client on this machine finds the router.
std::string ClientAddress(const RouterServer& router) {
  const std::string& address = router.address();
  if (address.starts_with("0.0.0.0:") || address.starts_with("[::]:")) {
    return absl::StrCat("127.0.0.1:", router.port());
  }
  return address;
}

// Suggests only what this model can do: a base model has no chat template, and
// one with random weights may have no tokenizer.
void LogCommandsToTry(const RouterServer& router, TextSupport support) {
  const std::string address = ClientAddress(router);
  const std::string program = ShellQuote(program_invocation_name);
  const std::string grpc_flag =
      address == absl::GetFlagReflectionHandle(FLAGS_grpc).DefaultValue()
          ? ""
          : " --grpc " + ShellQuote(address);
  const auto log_grpcurl = [&](const char* method, const char* input) {
    LogInfo(
        R"(try: grpcurl -plaintext -d '{%s,"options":{"max_tokens":32}}' %s )"
        "lockstep.v1.TextModel/%s",
        input, ShellQuote(address), method);
  };
  if (support == TextSupport::kTokenIds) {
    log_grpcurl("Generate", R"("prompt_ids":[1,2,3])");
  } else if (support == TextSupport::kText) {
    log_grpcurl("Generate", R"("prompt":"Once upon a time")");
    LogInfo("try: %s generate%s --max-tokens 32 'Once upon a time'", program,
            grpc_flag);
  } else {
    log_grpcurl("Chat", R"("messages":[{"role":"user","content":"Hello"}])");
    LogInfo("try: %s chat%s", program, grpc_flag);
  }
}

}  // namespace

absl::Status Route(FrontState& state, RouterServer& router,
                   std::span<const std::string> workers,
                   std::chrono::steady_clock::time_point deadline,
                   Stopwatch& stopwatch,
                   const std::function<absl::Status()>& await_end) {
  ASSIGN_OR_RETURN(const std::shared_ptr<ReplicaPool> pool,
                   ConnectPool(state.models, workers, deadline));
  const auto shut_down = [&] {
    router.Shutdown();
    state.models.Remove("").IgnoreError();
    pool->Disconnect();
  };
  const absl::Cleanup on_return = shut_down;
  const StopAction on_signal(shut_down);
  LogInfo("connected to the workers in %.2f s", stopwatch.Lap());

  ASSIGN_OR_RETURN(std::unique_ptr<EngineTextModel> model,
                   MakeTextModel(pool, state.limits.request));
  const TextSupport support = model->Support();
  RETURN_IF_ERROR(state.models.Add(std::move(model)));
  LogInfo("loaded the tokenizer and template in %.2f s", stopwatch.Lap());
  LogInfo("serving %s on %s after %.2f s", pool->info().model_name,
          router.address(), stopwatch.Total());
  LogCommandsToTry(router, support);
  return await_end();
}

}  // namespace lockstep
