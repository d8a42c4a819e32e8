#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_ATTACHED_MODEL_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_ATTACHED_MODEL_H_

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "absl/status/statusor.h"
#include "services/front/front_state.h"
#include "services/router/replicas/fleet.h"

namespace lockstep {

// A router's hold on one model's workers, which it follows as they come and go.
// Where their fingerprints differ, as in a rolling upgrade, new requests go to
// the one with the most live replicas, and open ones stay where they are.
// Thread-safe.
class AttachedModel {
 public:
  using Clock = std::chrono::steady_clock;

  // Waits until `deadline` for a replica, then up to `patience` for the other
  // listed ones, and loads the tokenizer and template that they send. `state`
  // must outlive the result.
  static absl::StatusOr<std::unique_ptr<AttachedModel>> Connect(
      FrontState& state, FleetOptions options, Clock::time_point deadline,
      Clock::duration patience);
  ~AttachedModel();

  ModelInfo info() const;

  // Adds it to the served models.
  absl::Status Serve();

  // Frees its name, ends its calls with Unavailable, and lets go of the
  // workers. Idempotent.
  void Detach();

 private:
  class Listing;

  // The text model over one pool.
  struct Version {
    std::shared_ptr<EngineTextModel> model;  // Null until it has loaded.
    absl::Status failure;                    // Of the last attempt.
    Clock::time_point next_attempt;
  };

  AttachedModel(FrontState& state, FleetOptions options);

  absl::Status AwaitReplicas(Clock::time_point deadline,
                             Clock::duration patience);
  void Follow(const std::stop_token& stop);
  absl::Status LoadVersions();
  void ChooseVersion();
  void DropVersions();

  const RequestLimits limits_;
  const SeriesNames series_names_;
  const std::shared_ptr<Listing> listing_;
  std::once_flag detached_;

  // These are the thread's, while it runs.
  std::unique_ptr<Fleet> fleet_;
  std::map<Fleet::Pool, Version> versions_;
  Fleet::Pool current_;
  std::jthread thread_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_ATTACHED_MODEL_H_
