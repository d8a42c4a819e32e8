#ifndef LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_LIBRARY_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_LIBRARY_H_

#include <cublasLt.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::ops::cuda {

// libcublasLt.so.13, opened at run time: it is optional, and very large.
struct CublasLtLibrary {
  // Opens it once, for the life of the process. FailedPrecondition if it is
  // missing. It needs no GPU. Thread-safe.
  static absl::StatusOr<const CublasLtLibrary*> Open();

  // OK, or an error that names `call`. What the library does not support is
  // Unimplemented.
  absl::Status ToStatus(cublasStatus_t result, std::string_view call) const;

  // The handle of `gpu`, which must be the thread's device. It is made once,
  // and threads share it. FailedPrecondition if the library cannot start.
  absl::StatusOr<cublasLtHandle_t> HandleOf(int gpu) const;

  std::string version;  // Such as "13.1.0".

  decltype(&cublasLtGetStatusName) get_status_name = nullptr;
  decltype(&cublasLtCreate) create = nullptr;
  decltype(&cublasLtMatmulDescCreate) desc_create = nullptr;
  decltype(&cublasLtMatmulDescSetAttribute) desc_set = nullptr;
  decltype(&cublasLtMatmulDescDestroy) desc_destroy = nullptr;
  decltype(&cublasLtMatrixLayoutCreate) layout_create = nullptr;
  decltype(&cublasLtMatrixLayoutDestroy) layout_destroy = nullptr;
  decltype(&cublasLtMatmulPreferenceCreate) preference_create = nullptr;
  decltype(&cublasLtMatmulPreferenceSetAttribute) preference_set = nullptr;
  decltype(&cublasLtMatmulPreferenceDestroy) preference_destroy = nullptr;
  decltype(&cublasLtMatmulAlgoGetHeuristic) get_heuristic = nullptr;
  decltype(&cublasLtMatmul) matmul = nullptr;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_LIBRARY_H_
