#ifndef LOCKSTEP_MODELS_MODEL_H_
#define LOCKSTEP_MODELS_MODEL_H_

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "models/activation_buffers.h"
#include "models/cache_set.h"
#include "models/parameter_set.h"
#include "ops/base/paged_attention.h"
#include "ops/base/state_batch.h"
#include "ops/collectives/communicator.h"
#include "ops/device.h"
#include "ops/vendor/gemm_chooser.h"

namespace lockstep {

// Where a model runs, which shard of it this is, and its largest step.
struct Placement {
  ops::Device* device = nullptr;
  int rank = 0;
  int ranks = 1;
  int max_tokens = 0;
  int max_logit_rows = 0;
  // Whether a result's bits may depend on the batch and the number of ranks.
  bool fast_numerics = false;
  Quantization quantization;  // Of the matrices whose layers allow it.
  // The most tokens of a sequence. 0 while that is still to be chosen, for a
  // model that is only measured.
  int context = 0;
  // --context, or else the model's own. Unlike `context` it does not follow the
  // machine's memory, so the arithmetic may depend on it.
  int asked_context = 0;
};

// What the layers of a model are constructed with. They declare their memory
// here, and keep references into it.
struct BuildContext {
  // A layer's operators take up to `bytes` of the step's Workspace.
  void NeedScratch(int64_t bytes) {
    scratch_bytes = std::max(scratch_bytes, bytes);
  }

  Placement placement;
  ParameterSet parameters;
  ActivationBuffers activations;
  CacheSet caches;
  ops::GemmChooser gemm;
  int64_t scratch_bytes = 0;
};

// Takes what the attention layers of a step took in.
class AttentionObserver {
 public:
  enum class Part : uint8_t { kKeys, kQueries };

  virtual ~AttentionObserver() = default;

  // `heads` is a dense f32[tokens, all heads * head_dim] on the device: after
  // any norm and RoPE, before any scaling or rounding. Later work on the step's
  // stream overwrites it.
  virtual absl::Status Observe(int layer, Part part,
                               const ops::ConstView& heads) = 0;
};

// Which of a step's keys and queries are gathered from the ranks.
struct Inspection {
  ops::ConstView rows;  // The tokens, as rows of the step. Absent for none.
  bool with_queries = false;
  AttentionObserver* observer = nullptr;  // Null on a rank that only gives.
};

// The image whose tokens a step holds. A step has at most one.
struct StepImage {
  // i32[height, width] on the device, with red in a word's lowest byte, then
  // green and blue. Absent if the step has no image, or the same as the last
  // step that had one, so a model must keep what it made of that.
  ops::ConstView pixels;
  // The image's last tokens, as rows of the step. The prefix cache has supplied
  // any before them. Empty if the step has no image.
  ops::Range rows;
};

// One step: the next tokens of several sequences, one after the other. The
// views are i32 and on the device, and all ranks get the same.
struct ForwardInput {
  ops::Handle handle;
  ops::Communicator* communicator = nullptr;

  ops::ConstView tokens;     // [tokens]
  ops::ConstView positions;  // [tokens]
  ops::ConstView kv_slots;   // [tokens], as ops::WriteKv takes them.
  ops::PagedBatch batch;
  ops::ConstView logit_rows;  // The tokens whose logits are wanted; may be 0.
  Inspection inspection;
  ops::StateBatch states;  // Absent unless the model has state slots.
  StepImage image;

  int64_t token_count() const { return tokens.size(0); }
};

// One rank's shard of a causal language model. Thread-compatible.
//
// Before the first Forward(), call BindWeights(), LoadWeights() and
// ResetCache(), in that order. Only the last two allocate.
class Model {
 public:
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  // Checks that `source`, which must outlive LoadWeights(), fits the model.
  absl::Status BindWeights(const WeightSource& source);
  const ParameterSet& parameters() const { return context_.parameters; }
  int64_t activation_bytes() const { return context_.activations.bytes(); }
  // What to set aside in the steps' Workspace, so that it need not grow.
  int64_t ScratchBytes() const;
  absl::Status LoadWeights(int threads);

  // These two cover the allocators that the layers took from the context.
  CacheBytes cache_bytes(ops::DType dtype) const;
  absl::Status ResetCache(const CacheConfig& config);

  // Issues the step on the input's stream, without waiting for it. The result
  // is f32[logit rows, vocabulary] on every rank, valid until the next call.
  virtual absl::StatusOr<ops::ConstView> Forward(const ForwardInput& input) = 0;

 protected:
  explicit Model(const Placement& placement) : context_{placement} {}

  BuildContext& context() { return context_; }

 private:
  ops::Device& device() const { return *context_.placement.device; }

  BuildContext context_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_MODEL_H_
