#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_CLUSTER_HOST_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_CLUSTER_HOST_H_

#include <stop_token>
#include <string>
#include <vector>

#include "services/front/served_models.h"
#include "services/router/model_host.h"

namespace lockstep {

// The host of `lockstep router`. The workers' configuration is the truth, so it
// changes nothing.
class ClusterHost final : public ModelHost {
 public:
  explicit ClusterHost(const ServedModels& models) : models_(models) {}

  // FailedPrecondition unless the model is served as asked.
  absl::StatusOr<Loaded> Load(const LoadRequest& request,
                              const std::stop_token& stop) override;
  absl::StatusOr<bool> Close(const std::string& name) override;
  absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string& path, const std::stop_token& stop) override;

 private:
  const ServedModels& models_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_CLUSTER_HOST_H_
