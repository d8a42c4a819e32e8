#include "worker/shard.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "models/model_folder.h"
#include "worker/device_choice.h"
#include "worker/footprint.h"
#include "worker/option_checks.h"
#include "worker/shard_info.h"
#include "worker/shard_layout.h"
#include "worker/step_runner.h"

namespace lockstep {
namespace {

void WarnOfUnusedTensors(const WeightSource& weights) {
  const std::vector<std::string> unused = weights.UnusedTensors();
  if (unused.empty()) return;
  LogWarning(
      "the model does not use %d of the checkpoint's tensors, such as `%s`; "
      "check that config.json belongs to these weights",
      unused.size(), unused.front());
}

absl::Status LoadWeights(Model& model, const Placement& placement,
                         int threads) {
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(model.LoadWeights(threads));
  const std::chrono::duration<double> took =
      std::chrono::steady_clock::now() - start;
  LogInfo("loaded %d MB of %s in %.2f s (%s, %d thread%s)",
          model.parameters().bytes() / 1'000'000,
          DescribeWeights(placement.quantization), took.count(),
          placement.device->kind(), threads, threads == 1 ? "" : "s");
  return absl::OkStatus();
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
  ASSIGN_OR_RETURN(ModelFolder folder,
                   ModelFolder::Open(given.model_folder, given.random_weights));
  ASSIGN_OR_RETURN(const ShardLayout layout,
                   LayOutShard(given, folder, *device, rank, size));
  const EngineOptions& options = layout.options;
  const Placement& placement = layout.placement;
  const CacheConfig& cache = layout.cache;
  ASSIGN_OR_RETURN(std::unique_ptr<Model> model, Outline(folder, placement));
  if (rank == 0) WarnOfUnusedTensors(*folder.weights);

  std::unique_ptr<Shard> shard(new Shard);
  shard->device_ = device;
  shard->quantize_ = options.quantize;
  ASSIGN_OR_RETURN(shard->info_, DescribeShard(folder, layout));
  shard->limits_ = LimitsOfShard(folder.architecture.config, layout,
                                 shard->info_, model->parameters());
  if (rank == 0) shard->text_assets_ = std::move(folder.text_assets);

  const int threads =
      options.threads > 0 ? options.threads : std::max(UsableCores() / size, 1);
  const auto allocate = [&]() -> absl::Status {
    RETURN_IF_ERROR(LoadWeights(*model, placement, threads));
    RETURN_IF_ERROR(model->ResetCache(cache));
    ASSIGN_OR_RETURN(
        shard->runner_,
        StepRunner::Create(std::move(model), folder.architecture.config,
                           placement, shard->info_, cache, threads));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ExplainShortage(allocate(), *device));
  return shard;
}

std::string Shard::group_signature() const {
  return absl::StrFormat(
      "fingerprint %s, --quantize %s, --tp %d, --max-prefill-tokens %d, "
      "--max-running %d",
      info_.fingerprint, quantize_, info_.tensor_parallel_size,
      limits_.max_prefill_tokens, limits_.max_running);
}

void Shard::LimitPages(int64_t pages) {
  if (pages >= limits_.pages) return;
  limits_.pages = pages;
  LogInfo("another rank limits the KV cache to %d tokens",
          pages * ops::kPageTokens);
}

absl::Status Shard::LimitSlots(int64_t slots) {
  if (slots >= limits_.state_slots) return absl::OkStatus();
  if (slots < limits_.max_running) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "another rank has only %d state slots for --max-running %d",
                 slots, limits_.max_running);
  }
  limits_.state_slots = slots;
  LogInfo("another rank limits the recurrent state to %d slots", slots);
  return absl::OkStatus();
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
