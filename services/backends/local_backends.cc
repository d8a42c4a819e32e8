// The backends that run a model in this process.

#include <cstdlib>
#include <memory>
#include <string>

#include "core/backend.h"
#include "core/registry.h"
#include "core/status_macros.h"
#include "ops/base/gemm.h"
#include "ops/device.h"
#include "services/backends/gpu_files.h"
#include "services/backends/local_model.h"

namespace lockstep {
namespace {

// Its name is also that of its device.
class LocalBackend : public Backend {
 public:
  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& options) const final {
    if (!options.address.empty() || !options.api_key.empty() || options.tls ||
        !options.tls_ca_file.empty()) {
      return Invalid(
          "address, api_key, tls and tls_ca_file are for the \"remote\" "
          "backend");
    }
    if (options.context_length < 0 || options.threads < 0 ||
        options.parallel_slots < 0) {
      return Invalid(
          "context_length, threads and parallel_slots must be 0 or more");
    }
    return LoadLocalModel(path, {.device = Name(),
                                 .threads = options.threads,
                                 .context = options.context_length,
                                 .max_running = options.parallel_slots});
  }
};

class CpuBackend final : public LocalBackend {
 public:
  std::string Name() const override { return "cpu"; }
  bool Available() const override { return true; }
};

// Uses the first visible GPU.
class CudaBackend final : public LocalBackend {
 public:
  std::string Name() const override { return "cuda"; }

  // As for `--device auto`, a driver that is there but fails is no reason to
  // run slowly: loading reports it.
  bool Available() const override {
    return !absl::IsFailedPrecondition(ops::FindDevice("cuda").status());
  }

  bool SeemsAvailable() const override {
    const bool built =
        !ops::Gemm::ActiveImplementationIndices(ops::DeviceType::kCuda).empty();
    return built && HasGpuFiles("/dev", std::getenv("CUDA_VISIBLE_DEVICES"));
  }
};

LOCKSTEP_REGISTER_BACKEND(CpuBackend);
LOCKSTEP_REGISTER_BACKEND(CudaBackend);

}  // namespace
}  // namespace lockstep
