#include "ops/native/cuda/cublas_lt_library.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "core/status_macros.h"

namespace lockstep::ops::cuda {
namespace {

constexpr const char* kFile = "libcublasLt.so.13";
constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;

absl::StatusOr<CublasLtLibrary> Load() {
  void* const file = dlopen(kFile, RTLD_NOW | RTLD_LOCAL);
  if (file == nullptr) {
    return Error(kUnusable, "cuBLASLt cannot be opened (%s)", dlerror());
  }
  absl::Status status;
  const auto find = [&]<typename Function>(const char* name, Function*& to) {
    to = reinterpret_cast<Function*>(dlsym(file, name));
    if (to == nullptr) status = Error(kUnusable, "%s has no %s", kFile, name);
  };
  CublasLtLibrary library;
  decltype(&cublasLtGetVersion) get_version = nullptr;
  find("cublasLtGetVersion", get_version);
  find("cublasLtGetStatusName", library.get_status_name);
  find("cublasLtCreate", library.create);
  find("cublasLtMatmulDescCreate", library.desc_create);
  find("cublasLtMatmulDescSetAttribute", library.desc_set);
  find("cublasLtMatmulDescDestroy", library.desc_destroy);
  find("cublasLtMatrixLayoutCreate", library.layout_create);
  find("cublasLtMatrixLayoutDestroy", library.layout_destroy);
  find("cublasLtMatmulPreferenceCreate", library.preference_create);
  find("cublasLtMatmulPreferenceSetAttribute", library.preference_set);
  find("cublasLtMatmulPreferenceDestroy", library.preference_destroy);
  find("cublasLtMatmulAlgoGetHeuristic", library.get_heuristic);
  find("cublasLtMatmul", library.matmul);
  RETURN_IF_ERROR(status);

  const size_t code = get_version();
  library.version =
      absl::StrFormat("%d.%d.%d", code / 10000, code / 100 % 100, code % 100);
  return library;
}

}  // namespace

absl::StatusOr<const CublasLtLibrary*> CublasLtLibrary::Open() {
  static const auto& library = *new absl::StatusOr<CublasLtLibrary>(Load());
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
    if (!status.ok()) return absl::Status(kUnusable, status.message());
    handles[gpu] = handle;
  }
  return handles[gpu];
}

}  // namespace lockstep::ops::cuda
