#ifndef LOCKSTEP_WORKER_ATTENTION_CAPTURE_H_
#define LOCKSTEP_WORKER_ATTENTION_CAPTURE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "models/model.h"
#include "models/text_config.h"
#include "worker/host_buffer.h"
#include "worker/step_plan.h"

namespace lockstep {

// Brings the keys and queries of one step's inspected chunks to the host.
class AttentionCapture final : public AttentionObserver {
 public:
  // How many tokens a step may inspect, which bounds the pinned memory.
  static int MaxTokens(const EngineInfo& info);

  // All but `config` must outlive it.
  AttentionCapture(const EngineInfo& info, const TextConfig& config,
                   ops::Device& device, ops::Stream& stream);

  absl::Status Prepare(const StepPlan& plan);
  absl::Status Observe(int layer, Part part,
                       const ops::ConstView& heads) override;
  // Once the step has run: a snapshot of each inspected chunk.
  std::vector<AttentionSnapshot> Read() const;

 private:
  struct Piece {
    ops::Range rows;
    bool with_queries;
  };

  int HeadCount(Part part) const;
  // The [rows, heads * head_dim] of one call of Observe().
  std::span<float> Matrix(int layer, Part part) const;
  std::vector<std::vector<float>> ByHead(int layer, Part part,
                                         ops::Range rows) const;

  const EngineInfo& info_;
  ops::Device& device_;
  ops::Stream& stream_;
  std::vector<int> layers_;  // Those that have keys.
  std::vector<Piece> pieces_;
  int64_t rows_ = 0;
  HostBuffer<float> values_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_ATTENTION_CAPTURE_H_
