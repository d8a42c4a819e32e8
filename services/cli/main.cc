#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/access_flags.h"
#include "services/cli/bench_command.h"
#include "services/cli/chat_command.h"
#include "services/cli/client_flags.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/command_line.h"
#include "services/cli/completion_command.h"
#include "services/cli/configuration.h"
#include "services/cli/doctor_command.h"
#include "services/cli/flags.h"
#include "services/cli/generate_command.h"
#include "services/cli/limit_flags.h"
#include "services/cli/models_command.h"
#include "services/cli/router_command.h"
#include "services/cli/serve_command.h"
#include "services/cli/version.h"
#include "services/cli/worker_command.h"

namespace lockstep {
namespace {

constexpr int kUsageExitCode = 2;

FlagGroup Group(std::string_view title, std::span<const FlagUse> flags) {
  return {title, {flags.begin(), flags.end()}};
}

constexpr FlagUse Repeatable(FlagUse flag) {
  flag.repeatable = true;
  return flag;
}

// Those that run for long take their flags from other sources too.
std::vector<Command> WithConfiguration(std::vector<Command> commands) {
  for (Command& command : commands) {
    if (!command.configurable) continue;
    std::vector<FlagUse>& flags = command.groups.front().flags;
    flags.push_back({"log-format", "text|json"});
    flags.push_back({"config", "FILE.yaml"});
  }
  return commands;
}

std::vector<Command> Commands() {
  constexpr FlagUse kModel{"model", "DIR|HUB_ID"};
  constexpr FlagUse kRequiredModel{kModel.name, kModel.value, true};
  constexpr FlagUse kModelName{"model-name", "NAME"};
  constexpr FlagUse kGrpc{"grpc", "HOST:PORT"};
  constexpr FlagUse kHttp{"http", "HOST:PORT|off"};
  constexpr FlagUse kVllmMetrics{"vllm-metrics", ""};
  constexpr FlagUse kStatusPort{
      .name = kHttp.name,
      .value = kHttp.value,
      .help = "The address of /metrics, /healthz and /readyz (default: off)"};
  constexpr FlagUse kTp{"tp", "N"};
  constexpr FlagUse kJoinTimeout{"join-timeout", "SECONDS"};
  constexpr FlagUse kStepTimeout{"step-timeout", "SECONDS"};
  constexpr FlagUse kStreamInterval{"stream-interval", "SECONDS"};
  constexpr FlagUse kLogLevel{"log-level", "debug|info|warning|error"};
  const FlagGroup engine = Group("Engine flags", EngineFlags());
  const FlagGroup access = Group("Access flags", AccessFlags());
  const FlagGroup cluster = Group("Cluster flags", ClusterFlags());
  const FlagGroup limits = Group("Limits", LimitFlags());
  const FlagGroup failures{"Failures and stopping",
                           {{"worker-timeout", "SECONDS"},
                            {"failover-timeout", "SECONDS"},
                            {"drain-timeout", "SECONDS"}}};
  const FlagGroup server =
      Group("Server flags, without --model", ServerFlags());
  const FlagGroup answer = Group("Flags for the answer", AnswerFlags());
  const FlagGroup local_engine{"Engine flags, with --model", engine.flags};
  return {
      {.name = "serve",
       .summary = "Serve models: start their workers and run the router",
       .groups = {{"Flags",
                   {Repeatable(kRequiredModel), Repeatable(kModelName),
                    Repeatable({"model-root", "DIR"}),
                    FlagUse{"max-models", "N"}, kGrpc, kHttp, kVllmMetrics, kTp,
                    FlagUse{"replicas", "N"}, kJoinTimeout, kStepTimeout,
                    kStreamInterval, kLogLevel}},
                  failures,
                  engine,
                  access,
                  limits},
       .run = [](auto) { return RunServe(); },
       .configurable = true},
      {.name = "chat",
       .summary = "Talk to a served model, or to the one that --model loads",
       .groups = {{"Flags",
                   {kModel,
                    {"system", "TEXT"},
                    Repeatable({"image", "FILE"}),
                    {"thinking", "on|off"},
                    kLogLevel}},
                  server,
                  answer,
                  local_engine},
       .run = [](auto) { return RunChat(); }},
      {.name = "generate",
       .summary = "Continue a prompt, or standard input, on standard output",
       .arguments = "[PROMPT]",
       .groups = {{"Flags", {kModel, kLogLevel}}, server, answer, local_engine},
       .run = RunGenerate},
      {.name = "models",
       .summary = "List the models in folders, or in the Hugging Face cache",
       .arguments = "[DIR...]",
       .groups = {{"Flags", {kLogLevel}},
                  {"Planning",
                   {{"plan", "DIR|FILE|HUB_ID"},
                    kTp,
                    {"quantize", "none|int8|int4"},
                    {"kv-cache-dtype", "auto|f16|f32|int8"}}}},
       .run = RunModels},
      {.name = "router",
       .summary = "Run a router for workers that were started separately",
       .groups = {{"Flags",
                   {{"workers", "HOST:PORT,..."},
                    {"workers-dns", "NAME:PORT"},
                    kGrpc,
                    kHttp,
                    kVllmMetrics,
                    kJoinTimeout,
                    kLogLevel}},
                  failures,
                  access,
                  cluster,
                  limits},
       .run = [](auto) { return RunRouter(); },
       .configurable = true},
      {.name = "worker",
       .summary = "Run one rank of a replica, or those of one pod",
       .groups = {{"Flags",
                   {kRequiredModel,
                    kModelName,
                    {"rank", "N"},
                    kTp,
                    {"listen", "HOST:PORT"},
                    {"leader", "HOST:PORT"},
                    {"local-ranks", "N"},
                    {"group-from", "statefulset|lws"},
                    {"peer-domain", "DOMAIN"},
                    {"replica", "NAME"},
                    kStatusPort,
                    {"drain-timeout", "SECONDS"},
                    {"transport", "auto|shared-memory|network"},
                    kJoinTimeout,
                    kStepTimeout,
                    kStreamInterval,
                    {"report-fd", "N"},
                    {"metrics-fd", "N"},
                    {"started-together", "N"},
                    {"restarted", ""},
                    kLogLevel}},
                  engine,
                  cluster},
       .run = [](auto) { return RunWorker(); },
       .configurable = true},
      {.name = "bench",
       .summary = "Put a server under load, over gRPC or the OpenAI API",
       .groups = {{"Flags", {{"url", "URL"}, {"json", ""}, kLogLevel}},
                  Group("Server flags", ServerFlags()),
                  Group("Load flags", LoadFlags())},
       .run = [](auto) { return RunBench(); }},
      {.name = "doctor",
       .summary = "Describe this machine, and check the kernels on its devices",
       .groups =
           {{"Flags",
             {{"device", "auto|cpu|cuda"}, {"gpus", "N,..."}, kLogLevel}}},
       .run = [](auto) { return RunDoctor(); }},
      {.name = "completion",
       .summary = "Print the script that completes these commands in a shell",
       .arguments = "bash|zsh|fish",
       .run =
           [](std::span<const std::string> arguments) {
             return RunCompletion(WithConfiguration(Commands()), arguments);
           }},
  };
}

absl::Status Run(const Command& command, const Invocation& invocation) {
  ASSIGN_OR_RETURN(const LogLevel level, LogLevelFromFlags());
  ASSIGN_OR_RETURN(const LogFormat format, LogFormatFromFlags());
  InitLogging(command.name, level, format);
  return command.run(invocation.arguments);
}

absl::StatusOr<Invocation> ReadFlags(std::span<const Command> commands,
                                     const Command& command,
                                     std::span<const std::string> words) {
  ASSIGN_OR_RETURN(Invocation invocation, ParseCommandLine(command, words));
  if (invocation.wants_help) return invocation;
  RETURN_IF_ERROR(ApplyConfiguration(commands, command));
  RETURN_IF_ERROR(CheckRequiredFlags(command));
  return invocation;
}

int RunCommand(std::span<const Command> commands, const Command& command,
               std::span<const std::string> words) {
  const absl::StatusOr<Invocation> invocation =
      ReadFlags(commands, command, words);
  if (!invocation.ok()) {
    LogError("%s; see `lockstep %s --help`", invocation.status().message(),
             command.name);
    return kUsageExitCode;
  }
  if (invocation->wants_help) {
    std::cout << CommandHelp(command);
    return EXIT_SUCCESS;
  }
  const absl::Status status = Run(command, *invocation);
  if (status.ok()) return EXIT_SUCCESS;
  LogError("%s", status.message());
  return EXIT_FAILURE;
}

int Main(std::span<const std::string> words) {
  const std::vector<Command> commands = WithConfiguration(Commands());
  if (words.empty()) {
    std::cerr << ProgramHelp(commands);
    return kUsageExitCode;
  }
  const std::string& first = words.front();
  if (first == "--help" || first == "-h" || first == "help") {
    std::cout << ProgramHelp(commands);
    return EXIT_SUCCESS;
  }
  if (first == "--version") {
    std::cout << VersionText();
    return EXIT_SUCCESS;
  }
  const auto command = std::ranges::find(commands, first, &Command::name);
  if (command == commands.end()) {
    LogError("\"%s\" is not a command; see `lockstep --help`", first);
    return kUsageExitCode;
  }
  return RunCommand(commands, *command, words.subspan(1));
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  // Distributions build Abseil with it on, which slows each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return lockstep::Main(std::vector<std::string>(argv + 1, argv + argc));
}
