#ifndef LOCKSTEP_SERVICES_ROUTER_MODEL_HOST_H_
#define LOCKSTEP_SERVICES_ROUTER_MODEL_HOST_H_

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/discover.h"

namespace lockstep {

// Changes what a router serves, for an administrator. Thread-safe. Its calls
// may block for long; `stop` says that their client has left.
class ModelHost {
 public:
  // See lockstep.v1.LoadModelRequest.
  struct LoadRequest {
    std::string path;
    std::string name;
    std::string backend;
    int context_length = 0;
    int parallel_slots = 0;
    int threads = 0;
  };

  struct Loaded {
    std::string name;
    bool started = false;  // False if it was served already.
  };

  virtual ~ModelHost() = default;

  // On success the model is among the ServedModels.
  virtual absl::StatusOr<Loaded> Load(const LoadRequest& request,
                                      const std::stop_token& stop) = 0;

  // An empty name means the default model. Returns whether it was unloaded.
  virtual absl::StatusOr<bool> Close(const std::string& name) = 0;

  // An empty path means every model root.
  virtual absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string& path, const std::stop_token& stop) = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_MODEL_HOST_H_
