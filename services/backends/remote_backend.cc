#include <memory>
#include <string>

#include "core/backend.h"
#include "core/registry.h"
#include "core/status_macros.h"
#include "services/backends/remote_model.h"

namespace lockstep {
namespace {

// Uses a model that a router serves.
class RemoteBackend final : public Backend {
 public:
  std::string Name() const override { return "remote"; }
  bool Available() const override { return true; }

  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& options) const override {
    if (options.address.empty()) {
      return Invalid("address must name a router, such as 127.0.0.1:50051");
    }
    if (options.context_length != 0 || options.threads != 0) {
      return Invalid("context_length and threads are the server's to set");
    }
    return ConnectToModel(options.address, path);
  }
};

LOCKSTEP_REGISTER_BACKEND(RemoteBackend);

}  // namespace
}  // namespace lockstep
