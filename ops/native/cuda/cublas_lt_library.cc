#include "ops/native/cuda/cublas_lt_library.h"

#include <map>
#include <mutex>

#include "core/status_macros.h"
#include "ops/native/cuda/shared_library.h"

namespace lockstep::ops::cuda {
namespace {

absl::StatusOr<CublasLtLibrary> LoadCublasLt() {
  SharedLibrary file("libcublasLt.so.13");
  if (!file.status().ok()) {
    return Error(file.status().code(), "cuBLASLt cannot be opened (%s)",
                 file.status().message());
  }
  CublasLtLibrary library;
  decltype(&cublasLtGetVersion) get_version = nullptr;
  file.Find("cublasLtGetVersion", get_version);
  file.Find("cublasLtGetStatusName", library.get_status_name);
  file.Find("cublasLtCreate", library.create);
  file.Find("cublasLtMatmulDescCreate", library.desc_create);
  file.Find("cublasLtMatmulDescSetAttribute", library.desc_set);
  file.Find("cublasLtMatmulDescDestroy", library.desc_destroy);
  file.Find("cublasLtMatrixLayoutCreate", library.layout_create);
  file.Find("cublasLtMatrixLayoutDestroy", library.layout_destroy);
  file.Find("cublasLtMatmulPreferenceCreate", library.preference_create);
  file.Find("cublasLtMatmulPreferenceSetAttribute", library.preference_set);
  file.Find("cublasLtMatmulPreferenceDestroy", library.preference_destroy);
  file.Find("cublasLtMatmulAlgoGetHeuristic", library.get_heuristic);
  file.Find("cublasLtMatmul", library.matmul);
  RETURN_IF_ERROR(file.status());

  const size_t code = get_version();
  library.version =
      absl::StrFormat("%d.%d.%d", code / 10000, code / 100 % 100, code % 100);
  return library;
}

}  // namespace

absl::StatusOr<const CublasLtLibrary*> CublasLtLibrary::Open() {
  static const auto& library =
      *new absl::StatusOr<CublasLtLibrary>(LoadCublasLt());
  RETURN_IF_ERROR(library.status());
  return &*library;
}

absl::Status CublasLtLibrary::ToStatus(cublasStatus_t result,
                                       std::string_view call) const {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  auto code = absl::StatusCode::kInternal;
  if (result == CUBLAS_STATUS_NOT_SUPPORTED) {
    code = absl::StatusCode::kUnimplemented;
  } else if (result == CUBLAS_STATUS_ALLOC_FAILED) {
    code = absl::StatusCode::kResourceExhausted;
  }
  return Error(code, "%s failed with %s", call, get_status_name(result));
}

absl::StatusOr<cublasLtHandle_t> CublasLtLibrary::HandleOf(int gpu) const {
  static std::mutex mutex;
  static auto& handles = *new std::map<int, cublasLtHandle_t>;
  const std::lock_guard lock(mutex);
  if (!handles.contains(gpu)) {
    cublasLtHandle_t handle = nullptr;
    const absl::Status status = ToStatus(create(&handle), "cublasLtCreate");
    if (!status.ok()) return absl::FailedPreconditionError(status.message());
    handles[gpu] = handle;
  }
  return handles[gpu];
}

}  // namespace lockstep::ops::cuda
