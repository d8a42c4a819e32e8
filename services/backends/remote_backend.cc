#include <memory>
#include <string>

#include "core/backend.h"
#include "core/registry.h"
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
    return ConnectToModel(path, options);
  }
};

LOCKSTEP_REGISTER_BACKEND(RemoteBackend);

}  // namespace
}  // namespace lockstep
