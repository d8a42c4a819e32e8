#include "worker/shard.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "models/model_folder.h"
#include "ops/check/quick_check.h"
#include "worker/device_choice.h"
#include "worker/fingerprint.h"
#include "worker/memory_plan.h"
#include "worker/option_checks.h"
#include "worker/step_runner.h"

namespace lockstep {
namespace {

ops::DType CacheDType(const std::string& name, const Model& model) {
  const bool narrow =
      name == "auto" ? model.parameters().has_16_bit_weights() : name == "f16";
  return narrow ? ops::DType::kF16 : ops::DType::kF32;
}

// A shard that is checked against its checkpoint, and holds no memory yet.
absl::StatusOr<std::unique_ptr<Model>> Outline(const ModelFolder& folder,
                                               const Placement& placement) {
  const int heads = folder.architecture.config.num_heads;
  if (placement.ranks > heads) {
    return Invalid("--tp is %d, but the model has only %d query heads",
                   placement.ranks, heads);
  }
  std::unique_ptr<Model> model = folder.architecture.build(placement);
  RETURN_IF_ERROR(model->BindWeights(*folder.weights));
  return model;
}

absl::StatusOr<Footprint> Measure(const ModelFolder& folder,
                                  const Placement& own,
                                  ops::DType cache_dtype) {
  const auto sizes_of = [&](int rank,
                            int ranks) -> absl::StatusOr<Footprint::Sizes> {
    Placement placement = own;
    placement.rank = rank;
    placement.ranks = ranks;
    ASSIGN_OR_RETURN(const auto model, Outline(folder, placement));
    return Footprint::Sizes{
        model->parameters().bytes(),
        model->cache_bytes(cache_dtype).per_page + LogitAdjuster::kBytesPerPage,
        model->activation_bytes() + model->ScratchBytes() +
            StepRunner::FixedBytes(placement,
                                   folder.architecture.config.vocab_size)};
  };
  Footprint footprint = {.max_positions =
                             folder.architecture.config.max_positions};
  ASSIGN_OR_RETURN(footprint.unsharded, sizes_of(0, 1));
  for (int rank = 0; rank < own.ranks; ++rank) {
    ASSIGN_OR_RETURN(const Footprint::Sizes sizes, sizes_of(rank, own.ranks));
    if (rank == own.rank) footprint.own = sizes;
    footprint.each_rank.push_back(sizes);
    footprint.all_ranks.weight_bytes += sizes.weight_bytes;
    footprint.all_ranks.bytes_per_page += sizes.bytes_per_page;
    footprint.all_ranks.activation_bytes += sizes.activation_bytes;
  }
  return footprint;
}

// A layer multiplies by about 3 * hidden * (intermediate + heads' width)
// weights, and attends with 2 * heads' width for each position.
int DoubleCostPosition(const TextConfig& config) {
  const double heads_width = 1.0 * config.num_heads * config.head_dim;
  const double position =
      1.5 * config.hidden_size * (config.intermediate_size / heads_width + 1);
  return static_cast<int>(std::min(position, 1e9));
}

// A row for each running request, and enough to score a prompt at a fair pace.
int LogitRows(const EngineOptions& options) {
  return options.max_running + std::min(options.max_prefill_tokens, 32);
}

void WarnOfUnusedTensors(const WeightSource& weights) {
  const std::vector<std::string> unused = weights.UnusedTensors();
  if (unused.empty()) return;
  LogWarning(
      "the model does not use %d of the checkpoint's tensors, such as `%s`; "
      "check that config.json belongs to these weights",
      unused.size(), unused.front());
}

absl::Status LoadWeights(Model& model, const ops::Device& device, int threads) {
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(model.LoadWeights(threads));
  const std::chrono::duration<double> took =
      std::chrono::steady_clock::now() - start;
  LogInfo("loaded %d MB of weights in %.2f s (%s, %d thread%s)",
          model.parameters().bytes() / 1'000'000, took.count(), device.kind(),
          threads, threads == 1 ? "" : "s");
  return absl::OkStatus();
}

void LogMemoryPlan(const EngineOptions& options, const Footprint& footprint,
                   const MemoryPlan& plan, ops::DType cache_dtype) {
  LogInfo("context of %d tokens; %s KV cache of %d tokens, up to %d MB",
          plan.context_length, Name(cache_dtype), plan.pages * ops::kPageTokens,
          plan.pages * footprint.all_ranks.bytes_per_page / 1'000'000);
  if (options.context == 0 && plan.context_length < footprint.max_positions) {
    LogWarning(
        "the KV cache limits the context to %d of the model's %d tokens; set "
        "--context or --kv-cache-tokens for more",
        plan.context_length, footprint.max_positions);
  }
}

}  // namespace

Shard::Shard() = default;
Shard::~Shard() = default;

absl::StatusOr<std::unique_ptr<Shard>> Shard::Load(const EngineOptions& given,
                                                   int rank, int size) {
  CHECK(0 <= rank && rank < size);
  RETURN_IF_ERROR(CheckEngineOptions(given));
  ASSIGN_OR_RETURN(ops::Device* const device, OpenDevice(given));
  // Before the weights, which can take minutes.
  if (size > 1) RETURN_IF_ERROR(device->CheckGroupSupport());
  const EngineOptions options = WithDeviceDefaults(given, *device);
  ASSIGN_OR_RETURN(
      ModelFolder folder,
      ModelFolder::Open(options.model_folder, options.random_weights));
  const Placement placement = {
      .device = device,
      .rank = rank,
      .ranks = size,
      .max_tokens = options.max_prefill_tokens + options.max_running,
      .max_logit_rows = LogitRows(options),
      .fast_numerics = options.numerics == "fast"};
  ASSIGN_OR_RETURN(std::unique_ptr<Model> model, Outline(folder, placement));
  const ops::DType cache_dtype = CacheDType(options.kv_cache_dtype, *model);
  RETURN_IF_ERROR(ops::QuickCheckOfHeads(*device, cache_dtype,
                                         folder.architecture.config.head_dim));
  ASSIGN_OR_RETURN(const Footprint footprint,
                   Measure(folder, placement, cache_dtype));
  ASSIGN_OR_RETURN(const MemoryBudget memory, device->Memory());
  ASSIGN_OR_RETURN(const MemoryPlan plan,
                   device->type() == ops::DeviceType::kCpu
                       ? PlanMemory(options, footprint, memory)
                       : PlanGpuMemory(options, footprint, memory));
  if (rank == 0) {
    WarnOfUnusedTensors(*folder.weights);
    LogMemoryPlan(options, footprint, plan, cache_dtype);
  }

  std::unique_ptr<Shard> shard(new Shard);
  shard->device_ = device;
  const TextConfig& config = folder.architecture.config;
  shard->info_ = {.model_name = options.model_name,
                  .model_type = folder.model_type,
                  .device = std::string(Name(device->type())),
                  .vocab_size = config.vocab_size,
                  .num_layers = config.num_layers,
                  .hidden_size = config.hidden_size,
                  .context_length = plan.context_length,
                  .tensor_parallel_size = size,
                  .eos_tokens = folder.eos_tokens,
                  .num_query_heads = config.num_heads,
                  .num_kv_heads = config.num_kv_heads,
                  .head_dim = config.head_dim};
  ASSIGN_OR_RETURN(
      shard->info_.fingerprint,
      Fingerprint(folder, placement, cache_dtype, plan.context_length));
  shard->limits_ = {
      .pages = plan.pages,
      .max_prefill_tokens = options.max_prefill_tokens,
      .max_interleaved_tokens = options.max_interleaved_tokens,
      .max_running = options.max_running,
      .max_waiting = options.max_waiting,
      .double_cost_position = DoubleCostPosition(config),
      .extra_logit_rows = placement.max_logit_rows - options.max_running,
      .max_inspected_tokens = AttentionCapture::MaxTokens(shard->info_),
      .fixed_bytes = footprint.all_ranks.weight_bytes +
                     footprint.all_ranks.activation_bytes,
      .bytes_per_page = footprint.all_ranks.bytes_per_page};
  if (rank == 0) shard->text_assets_ = std::move(folder.text_assets);

  const int threads =
      options.threads > 0 ? options.threads : std::max(UsableCores() / size, 1);
  const auto allocate = [&]() -> absl::Status {
    RETURN_IF_ERROR(LoadWeights(*model, *device, threads));
    RETURN_IF_ERROR(model->ResetCache({plan.pages, cache_dtype}));
    ASSIGN_OR_RETURN(shard->runner_,
                     StepRunner::Create(std::move(model), placement,
                                        shard->info_, plan.pages, threads));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ExplainShortage(allocate(), *device));
  return shard;
}

std::string Shard::group_signature() const {
  return absl::StrFormat(
      "fingerprint %s, --tp %d, --max-prefill-tokens %d, --max-running %d",
      info_.fingerprint, info_.tensor_parallel_size, limits_.max_prefill_tokens,
      limits_.max_running);
}

void Shard::LimitPages(int64_t pages) {
  if (pages >= limits_.pages) return;
  limits_.pages = pages;
  LogInfo("another rank limits the KV cache to %d tokens",
          pages * ops::kPageTokens);
}

int Shard::lookahead() const { return runner_->lookahead(); }

absl::Status Shard::Start(const StepPlan& plan,
                          ops::Communicator& communicator) {
  plan.Encode(message_);
  RETURN_IF_ERROR(communicator.Broadcast(message_));
  if (plan.empty()) return absl::OkStatus();
  return ExplainShortage(runner_->Start(plan, communicator), *device_);
}

absl::Status Shard::Finish(ops::Communicator& communicator,
                           StepResult& result) {
  return runner_->Finish(communicator, result);
}

absl::Status Shard::FinishAllBut(int unfinished,
                                 ops::Communicator& communicator) {
  StepResult ignored;
  while (runner_->unfinished() > unfinished) {
    RETURN_IF_ERROR(Finish(communicator, ignored));
  }
  return absl::OkStatus();
}

absl::Status Shard::Dismiss(ops::Communicator& communicator) {
  message_.clear();
  RETURN_IF_ERROR(communicator.Broadcast(message_));
  return FinishAllBut(0, communicator);
}

absl::Status Shard::Follow(ops::Communicator& communicator) {
  absl::Status status = FollowUntilDismissed(communicator);
  if (!status.ok()) communicator.Abort(status);
  Leave(communicator);
  return status;
}

absl::Status Shard::FollowUntilDismissed(ops::Communicator& communicator) {
  StepPlan plan;
  while (true) {
    RETURN_IF_ERROR(communicator.Broadcast(message_));
    if (message_.empty()) return FinishAllBut(0, communicator);
    plan.Decode(message_);
    if (!plan.empty()) {
      RETURN_IF_ERROR(
          ExplainShortage(runner_->Start(plan, communicator), *device_));
    }
    RETURN_IF_ERROR(FinishAllBut(plan.empty() ? 0 : lookahead(), communicator));
  }
}

void Shard::Leave(ops::Communicator& communicator) {
  runner_->DropGraphs();
  communicator.Close();
}

}  // namespace lockstep
