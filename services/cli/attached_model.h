#ifndef LOCKSTEP_SERVICES_CLI_ATTACHED_MODEL_H_
#define LOCKSTEP_SERVICES_CLI_ATTACHED_MODEL_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "services/front/front_state.h"
#include "services/router/replicas/replica_pool.h"

namespace lockstep {

// A router's hold on one model's workers. Thread-safe.
class AttachedModel {
 public:
  // Connects to the leaders at `workers` by `deadline`, and loads the tokenizer
  // and template that they send. `state` must outlive the result.
  static absl::StatusOr<std::unique_ptr<AttachedModel>> Connect(
      FrontState& state, std::span<const std::string> workers,
      std::chrono::steady_clock::time_point deadline);
  ~AttachedModel() { Detach(); }

  const ModelInfo& info() const { return model_->Info(); }

  // Adds it to the served models.
  absl::Status Serve();

  // Frees its name, ends its calls with Unavailable, and lets go of the
  // workers. Idempotent.
  void Detach();

 private:
  class Listing;

  AttachedModel(std::shared_ptr<Listing> listing,
                std::shared_ptr<ReplicaPool> pool,
                std::shared_ptr<EngineTextModel> model);

  const std::shared_ptr<Listing> listing_;
  const std::shared_ptr<ReplicaPool> pool_;
  const std::shared_ptr<EngineTextModel> model_;
  std::once_flag detached_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_ATTACHED_MODEL_H_
