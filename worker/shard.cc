#include "worker/shard.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "models/model_folder.h"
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
    ASSIGN_OR_RETURN(const auto model,
                     Outline(folder, {own.device, rank, ranks}));
    return Footprint::Sizes{model->parameters().bytes(),
                            model->CacheBytesPerPage(cache_dtype)};
  };
  Footprint footprint = {.max_positions =
                             folder.architecture.config.max_positions};
  ASSIGN_OR_RETURN(footprint.unsharded, sizes_of(0, 1));
  for (int rank = 0; rank < own.ranks; ++rank) {
    ASSIGN_OR_RETURN(const Footprint::Sizes sizes, sizes_of(rank, own.ranks));
    if (rank == own.rank) footprint.own = sizes;
    footprint.all_ranks.weight_bytes += sizes.weight_bytes;
    footprint.all_ranks.bytes_per_page += sizes.bytes_per_page;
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

absl::StatusOr<std::unique_ptr<Shard>> Shard::Load(const EngineOptions& options,
                                                   int rank, int size) {
  CHECK(0 <= rank && rank < size);
  RETURN_IF_ERROR(CheckEngineOptions(options));
  ASSIGN_OR_RETURN(ops::Device* const device, ops::FindDevice(options.device));
  ASSIGN_OR_RETURN(
      ModelFolder folder,
      ModelFolder::Open(options.model_folder, options.random_weights));
  const Placement placement = {
      .device = device,
      .rank = rank,
      .ranks = size,
      .max_tokens = options.max_prefill_tokens + options.max_running,
      .max_logit_rows = options.max_running};
  ASSIGN_OR_RETURN(std::unique_ptr<Model> model, Outline(folder, placement));
  const ops::DType cache_dtype = CacheDType(options.kv_cache_dtype, *model);
  ASSIGN_OR_RETURN(const Footprint footprint,
                   Measure(folder, placement, cache_dtype));
  ASSIGN_OR_RETURN(const MemoryPlan plan,
                   PlanMemory(options, footprint, UsableMemory()));
  if (rank == 0) {
    WarnOfUnusedTensors(*folder.weights);
    LogMemoryPlan(options, footprint, plan, cache_dtype);
  }

  std::unique_ptr<Shard> shard(new Shard);
  const TextConfig& config = folder.architecture.config;
  shard->info_ = {.model_name = options.model_name,
                  .model_type = folder.model_type,
                  .device = std::string(Name(device->type())),
                  .vocab_size = config.vocab_size,
                  .num_layers = config.num_layers,
                  .hidden_size = config.hidden_size,
                  .context_length = plan.context_length,
                  .tensor_parallel_size = size,
                  .eos_tokens = folder.eos_tokens};
  ASSIGN_OR_RETURN(
      shard->info_.fingerprint,
      Fingerprint(folder, *device, cache_dtype, plan.context_length));
  shard->limits_ = {.pages = plan.pages,
                    .max_prefill_tokens = options.max_prefill_tokens,
                    .max_interleaved_tokens = options.max_interleaved_tokens,
                    .max_running = options.max_running,
                    .max_waiting = options.max_waiting,
                    .double_cost_position = DoubleCostPosition(config)};
  if (rank == 0) shard->text_assets_ = std::move(folder.text_assets);

  const int threads =
      options.threads > 0 ? options.threads : std::max(UsableCores() / size, 1);
  RETURN_IF_ERROR(LoadWeights(*model, *device, threads));
  RETURN_IF_ERROR(model->ResetCache({plan.pages, cache_dtype}));
  ASSIGN_OR_RETURN(shard->runner_,
                   StepRunner::Create(std::move(model), placement,
                                      plan.context_length, threads));
  return shard;
}

std::string Shard::group_signature() const {
  return absl::StrFormat(
      "fingerprint %s, --tp %d, --kv-cache-tokens %d, --max-prefill-tokens %d, "
      "--max-running %d",
      info_.fingerprint, info_.tensor_parallel_size,
      limits_.pages * ops::kPageTokens, limits_.max_prefill_tokens,
      limits_.max_running);
}

absl::StatusOr<std::span<const TokenId>> Shard::Lead(
    const StepPlan& plan, ops::Communicator& communicator) {
  plan.Encode(message_);
  RETURN_IF_ERROR(communicator.Broadcast(message_));
  return runner_->Run(plan, communicator);
}

absl::StatusOr<std::vector<float>> Shard::ReadLogits(int64_t row) {
  return runner_->ReadLogits(row);
}

absl::Status Shard::Dismiss(ops::Communicator& communicator) {
  message_.clear();
  return communicator.Broadcast(message_);
}

absl::Status Shard::Follow(ops::Communicator& communicator) {
  StepPlan plan;
  while (true) {
    RETURN_IF_ERROR(communicator.Broadcast(message_));
    if (message_.empty()) return absl::OkStatus();
    plan.Decode(message_);
    if (absl::Status ran = runner_->Run(plan, communicator).status();
        !ran.ok()) {
      communicator.Abort(ran);
      return ran;
    }
  }
}

}  // namespace lockstep
