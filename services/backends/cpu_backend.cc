#include <memory>
#include <string>

#include "core/backend.h"
#include "core/registry.h"
#include "core/status_macros.h"
#include "services/backends/local_model.h"

namespace lockstep {
namespace {

// Runs a model in this process, on the CPU.
class CpuBackend final : public Backend {
 public:
  std::string Name() const override { return "cpu"; }
  bool Available() const override { return true; }

  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& options) const override {
    if (!options.address.empty()) {
      return Invalid("address is for the \"remote\" backend");
    }
    if (options.context_length < 0 || options.threads < 0) {
      return Invalid("context_length and threads must be 0 or more");
    }
    return LoadLocalModel(path, {.device = "cpu",
                                 .threads = options.threads,
                                 .context = options.context_length});
  }
};

LOCKSTEP_REGISTER_BACKEND(CpuBackend);

}  // namespace
}  // namespace lockstep
