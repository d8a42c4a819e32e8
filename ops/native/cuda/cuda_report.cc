// CUDA's part of the machine report.

#include <cuda_runtime_api.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "ops/check/machine_report.h"
#include "ops/device.h"
#include "ops/native/cuda/cublas_lt_library.h"
#include "ops/native/cuda/nccl_library.h"
#include "ops/native/cuda/runtime_calls.h"

namespace lockstep::ops::cuda {
namespace {

std::string TextOf(const absl::StatusOr<std::string>& result) {
  return result.value_or(std::string(result.status().message()));
}

std::string CudaVersion(int code) {
  return absl::StrFormat("CUDA %d.%d", code / 1000, code % 1000 / 10);
}

absl::StatusOr<std::string> Driver() {
  int code = 0;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaDriverGetVersion, &code));
  if (code == 0) return "none";
  std::string release = ReadTextFile("/sys/module/nvidia/version").value_or("");
  absl::StripAsciiWhitespace(&release);
  return absl::StrFormat("%s%ssupports %s", release,
                         release.empty() ? "" : ", ", CudaVersion(code));
}

absl::StatusOr<std::string> Gpu(int gpu) {
  RETURN_IF_ERROR(FindDevice("cuda", gpu).status());
  cudaDeviceProp properties = {};
  RETURN_IF_ERROR(
      LOCKSTEP_CUDA_CALL(cudaGetDeviceProperties, &properties, gpu));
  return absl::StrFormat("%s, sm_%d%d, %d multiprocessors, %d MB",
                         properties.name, properties.major, properties.minor,
                         properties.multiProcessorCount,
                         properties.totalGlobalMem / 1'000'000);
}

// NCCL goes through it between GPUs that cannot reach each other directly, and
// containers often have little.
std::string DevShm() {
  std::error_code error;
  const std::filesystem::space_info space =
      std::filesystem::space("/dev/shm", error);
  if (error) return error.message();
  return absl::StrFormat("%d MB free, which NCCL may use",
                         space.available / 1'000'000);
}

template <typename Library>
absl::StatusOr<std::string> VersionOf() {
  ASSIGN_OR_RETURN(const Library* const library, Library::Open());
  return library->version;
}

std::vector<Finding> Report() {
  std::vector<Finding> findings = {
      {"CUDA", "built with " + CudaVersion(CUDART_VERSION)},
      {"driver", TextOf(Driver())}};
  int count = 0;
  if (!LOCKSTEP_CUDA_CALL(cudaGetDeviceCount, &count).ok() || count == 0) {
    count = 0;
    findings.push_back({"GPUs", "none: " + TextOf(Gpu(0))});
  }
  for (int gpu = 0; gpu < count; ++gpu) {
    findings.push_back({absl::StrFormat("GPU %d", gpu), TextOf(Gpu(gpu))});
  }
  findings.push_back({"NCCL", TextOf(VersionOf<NcclLibrary>())});
  findings.push_back({"/dev/shm", DevShm()});
  findings.push_back({"cuBLASLt", TextOf(VersionOf<CublasLtLibrary>())});
  return findings;
}

[[maybe_unused]] const bool kReportRegistered = RegisterGpuReport(Report);

}  // namespace
}  // namespace lockstep::ops::cuda
