#include "services/cli/flags.h"

#include <array>
#include <chrono>

#include "absl/flags/flag.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"
#include "protos/rpc/address.h"
#include "worker/option_checks.h"

ABSL_FLAG(std::string, model, "",
          "A model's folder, or its Hugging Face id, which is downloaded once");
ABSL_FLAG(std::string, model_name, "",
          "The name that clients know a model by: unless this is given, its "
          "Hugging Face id or its folder's name");
ABSL_FLAG(std::string, grpc, "127.0.0.1:50051", "The address of the gRPC API");
ABSL_FLAG(std::string, http, "127.0.0.1:8000", "The address of the OpenAI API");
ABSL_FLAG(std::string, log_level, "info", "The least severe lines to log");
ABSL_FLAG(std::string, log_format, "text", "json logs an object on each line");

ABSL_FLAG(int, tp, 1, "Tensor-parallel ranks in a replica, one process each");
ABSL_FLAG(double, join_timeout, 600,
          "How long to wait for the other processes to start and load");
ABSL_FLAG(std::string, transport, "auto",
          "What connects the ranks; auto takes shared memory if all run in one "
          "container or on one host, and else the network");
ABSL_FLAG(double, step_timeout, 60,
          "How long a rank waits for a peer within a step, or its engine may "
          "be stuck, before the whole replica ends");
ABSL_FLAG(std::optional<double>, stream_interval, std::nullopt,
          "How long tokens in the middle of an answer may wait, to share a "
          "message (default: 0.05 on the CPU, 0 on GPUs)");
ABSL_FLAG(double, drain_timeout, 30,
          "How long open requests may take to finish after SIGTERM");

ABSL_FLAG(bool, random_weights, false,
          "Make the weights up, for benchmarks; only config.json is needed");
ABSL_FLAG(std::string, device, lockstep::EngineOptions().device,
          "Where the model runs; auto takes a GPU if there is one");
ABSL_FLAG(
    std::string, gpus, "",
    "The GPU of each rank, replica by replica (default: 0,1,2 and so on)");
ABSL_FLAG(double, gpu_memory_utilization,
          lockstep::EngineOptions().gpu_memory_utilization,
          "The share of its GPU's memory that a rank may fill");
ABSL_FLAG(std::string, numerics, lockstep::EngineOptions().numerics,
          "exact gives the same bits whatever the batch or --tp; fast gives "
          "that up for speed");
ABSL_FLAG(std::string, quantize, lockstep::EngineOptions().quantize,
          "Round the weights to 8 or 4 bits as they are loaded, for speed and "
          "memory");
ABSL_FLAG(std::string, speculate, lockstep::EngineOptions().speculate,
          "ngram drafts tokens from the text so far, and changes no answer");
ABSL_FLAG(int, threads, 0,
          "Compute threads per rank (default: the usable cores, shared out "
          "among the ranks)");
ABSL_FLAG(int, context, 0,
          "The most tokens of prompt plus output (default: the model's own)");
ABSL_FLAG(int, kv_cache_tokens, 0,
          "Tokens that the KV cache holds (default: sized from the device's "
          "memory)");
ABSL_FLAG(std::string, kv_cache_dtype, lockstep::EngineOptions().kv_cache_dtype,
          "The KV cache's format; auto is f32 for f32 weights, else f16");
ABSL_FLAG(
    int, max_prefill_tokens, 0,
    "The most prompt tokens in one step (default: 96 on a CPU, 2048 on a GPU)");
ABSL_FLAG(int, max_interleaved_tokens, 0,
          "The most prompt tokens in a step that also decodes (default: 64 on "
          "a CPU, 512 on a GPU)");
ABSL_FLAG(int, max_running, 0,
          "The most requests that a replica runs at once (default: 64 on a "
          "CPU, 256 on a GPU)");
ABSL_FLAG(int, max_waiting, lockstep::EngineOptions().max_waiting,
          "The most requests that wait at a replica; more are refused");

namespace lockstep {
namespace {

constexpr int kMaxPort = 65535;
// An idle rank 0 sends a step only five times a second.
constexpr double kMinTimeoutSeconds = 0.5;

constexpr auto kEngineFlags = std::to_array<FlagUse>({
    {"random-weights", ""},
    {"device", "auto|cpu|cuda"},
    {"gpus", "N,..."},
    {"gpu-memory-utilization", "SHARE"},
    {"numerics", "exact|fast"},
    {"quantize", "none|int8|int4"},
    {"speculate", "ngram|off"},
    {"threads", "N"},
    {"context", "N"},
    {"kv-cache-tokens", "N"},
    {"kv-cache-dtype", "auto|f16|f32|int8"},
    {"max-prefill-tokens", "N"},
    {"max-interleaved-tokens", "N"},
    {"max-running", "N"},
    {"max-waiting", "N"},
});

}  // namespace

absl::StatusOr<std::chrono::milliseconds> Timeout(std::string_view flag,
                                                  double seconds, double least,
                                                  double most) {
  const bool in_range =  // NaN is not.
      seconds >= least && seconds <= most;
  if (!in_range) {
    return Invalid("--%s is %g; it must be from %g to %.10g seconds", flag,
                   seconds, least, most);
  }
  return std::chrono::round<std::chrono::milliseconds>(
      std::chrono::duration<double>(seconds));
}

// gRPC would take a missing port as 443, and wait for a peer there.
absl::Status CheckPeerAddress(std::string_view flag, std::string_view address) {
  if (rpc::IsUnixSocket(address)) {
    return absl::OkStatus();
  }
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string_view::npos ||
      !absl::SimpleAtoi(std::string(address.substr(colon + 1)), &port) ||
      port < 1 || port > kMaxPort) {
    return Invalid("--%s holds \"%s\", which is not HOST:PORT", flag, address);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> GpusFromFlags() {
  const std::string list = absl::GetFlag(FLAGS_gpus);
  std::vector<int> gpus;
  if (list.empty()) return gpus;
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    int& gpu = gpus.emplace_back();
    if (!absl::SimpleAtoi(entry, &gpu) || gpu < 0) {
      return Invalid(
          "--gpus is \"%s\"; it must be numbers from 0 up, such as 2,3", list);
    }
  }
  return gpus;
}

absl::StatusOr<EngineOptions> EngineOptionsFromFlags(int index, int ranks) {
  EngineOptions options{
      .random_weights = absl::GetFlag(FLAGS_random_weights),
      .device = absl::GetFlag(FLAGS_device),
      .threads = absl::GetFlag(FLAGS_threads),
      .gpu = index,
      .gpu_memory_utilization = absl::GetFlag(FLAGS_gpu_memory_utilization),
      .numerics = absl::GetFlag(FLAGS_numerics),
      .quantize = absl::GetFlag(FLAGS_quantize),
      .speculate = absl::GetFlag(FLAGS_speculate),
      .context = absl::GetFlag(FLAGS_context),
      .kv_cache_tokens = absl::GetFlag(FLAGS_kv_cache_tokens),
      .kv_cache_dtype = absl::GetFlag(FLAGS_kv_cache_dtype),
      .max_prefill_tokens = absl::GetFlag(FLAGS_max_prefill_tokens),
      .max_interleaved_tokens = absl::GetFlag(FLAGS_max_interleaved_tokens),
      .max_running = absl::GetFlag(FLAGS_max_running),
      .max_waiting = absl::GetFlag(FLAGS_max_waiting)};
  RETURN_IF_ERROR(CheckEngineOptions(options));

  const std::vector<std::string> for_gpus = GivenFlags(
      std::array{FlagUse{"gpus"}, FlagUse{"gpu-memory-utilization"}});
  if (options.device == "cpu" && !for_gpus.empty()) {
    return Invalid("%s is for GPUs, but --device is cpu", for_gpus.front());
  }
  if (!for_gpus.empty()) options.device = "cuda";
  ASSIGN_OR_RETURN(const std::vector<int> gpus, GpusFromFlags());
  if (gpus.empty()) return options;
  if (std::ssize(gpus) != ranks) {
    return Invalid("--gpus lists %d, but needs one for each rank: %d",
                   gpus.size(), ranks);
  }
  options.gpu = gpus[index];
  return options;
}

std::span<const FlagUse> EngineFlags() { return kEngineFlags; }

absl::StatusOr<ModelLocation> LocateModelForEngine(std::string_view model) {
  return LocateModel(model, absl::GetFlag(FLAGS_random_weights)
                                ? ModelFiles::kWithoutWeights
                                : ModelFiles::kAll);
}

absl::StatusOr<std::string> ChooseModelName(const std::string& given,
                                            const ModelLocation& model) {
  const std::string& name = given.empty() ? model.name : given;
  // The API sends the name as a protobuf string.
  if (!tokenization::IsUtf8(name)) {
    return Invalid(
        "the model's name, \"%s\", is not UTF-8; give one that is with "
        "--model-name",
        absl::CHexEscape(name));
  }
  return name;
}

absl::Status LocateModelFromFlags(EngineOptions& options) {
  ASSIGN_OR_RETURN(const ModelLocation model,
                   LocateModelForEngine(absl::GetFlag(FLAGS_model)));
  options.model_folder = model.folder;
  ASSIGN_OR_RETURN(options.model_name,
                   ChooseModelName(absl::GetFlag(FLAGS_model_name), model));
  return absl::OkStatus();
}

absl::StatusOr<GroupOptions> GroupOptionsFromFlags() {
  // A worker reports that often, and takes its tokens along.
  constexpr double kLongestInterval = 0.1;
  GroupOptions options{.size = absl::GetFlag(FLAGS_tp)};
  RETURN_IF_ERROR(CheckRange("tp", options.size, 1, kMaxRanks));
  ASSIGN_OR_RETURN(options.join_timeout,
                   Timeout("join-timeout", absl::GetFlag(FLAGS_join_timeout),
                           kMinTimeoutSeconds));
  ASSIGN_OR_RETURN(options.step_timeout,
                   Timeout("step-timeout", absl::GetFlag(FLAGS_step_timeout),
                           kMinTimeoutSeconds));
  ASSIGN_OR_RETURN(
      const int transport,
      Choose("transport", absl::GetFlag(FLAGS_transport),
             {kTransportNames[0], kTransportNames[1], kTransportNames[2]}));
  options.transport = static_cast<Transport>(transport);
  if (const auto seconds = absl::GetFlag(FLAGS_stream_interval)) {
    ASSIGN_OR_RETURN(options.stream_interval,
                     Timeout("stream-interval", *seconds, 0, kLongestInterval));
  }
  return options;
}

absl::StatusOr<std::chrono::milliseconds> DrainTimeoutFromFlags() {
  return Timeout("drain-timeout", absl::GetFlag(FLAGS_drain_timeout), 0);
}

absl::StatusOr<LogFormat> LogFormatFromFlags() {
  // In the order of LogFormat.
  ASSIGN_OR_RETURN(
      const int index,
      Choose("log-format", absl::GetFlag(FLAGS_log_format), {"text", "json"}));
  return static_cast<LogFormat>(index);
}

absl::StatusOr<LogLevel> LogLevelFromFlags() {
  // In the order of LogLevel.
  ASSIGN_OR_RETURN(const int index,
                   Choose("log-level", absl::GetFlag(FLAGS_log_level),
                          {"debug", "info", "warning", "error"}));
  return static_cast<LogLevel>(index);
}

}  // namespace lockstep
