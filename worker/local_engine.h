#ifndef LOCKSTEP_WORKER_LOCAL_ENGINE_H_
#define LOCKSTEP_WORKER_LOCAL_ENGINE_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "ops/collectives/communicator.h"
#include "worker/engine_options.h"
#include "worker/shard.h"

namespace lockstep {

// Starts the engine of rank 0, which schedules steps on a thread of its own and
// sends them to the other ranks. Call it once all ranks have loaded. While idle
// it sends empty steps, so a frozen rank is noticed then too.
//
// If a step fails, every request ends with Unavailable, now and later, and
// `on_failure` is called once, on the engine's thread. Destroying the engine
// tells the other ranks to stop. `communicator` must outlive it.
std::unique_ptr<Engine> StartLocalEngine(
    std::unique_ptr<Shard> shard, ops::Communicator& communicator,
    std::function<void(const absl::Status&)> on_failure);

// Loads a whole model into this process and starts its engine.
absl::StatusOr<std::unique_ptr<Engine>> LoadLocalEngine(
    const EngineOptions& options);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_LOCAL_ENGINE_H_
