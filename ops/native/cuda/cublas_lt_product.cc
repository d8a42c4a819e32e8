#include "ops/native/cuda/cublas_lt_product.h"

#include <type_traits>
#include <utility>

#include "core/status_macros.h"
#include "ops/native/cuda/runtime_calls.h"
#include "ops/partition.h"

// cuBLASLt is column-major, so it sees each of our matrices transposed. It
// computes transpose(out) = weights * transpose(a): its A is our `weights`,
// which it must transpose back, and its B is our `a`.

namespace lockstep::ops::cuda {
namespace {

// What NVIDIA recommends for Hopper. Most algorithms take none of it.
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
constexpr uint32_t kInputAlignment = 16;

cudaDataType CudaTypeOf(DType dtype) {
  if (dtype == DType::kBf16) return CUDA_R_16BF;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_32F;
}

template <typename T, typename... Parameters>
absl::StatusOr<std::shared_ptr<T>> New(
    const CublasLtLibrary& library, cublasStatus_t (*destroy)(T*),
    cublasStatus_t (*create)(T**, Parameters...),
    std::type_identity_t<Parameters>... arguments) {
  T* descriptor = nullptr;
  RETURN_IF_ERROR(library.ToStatus(create(&descriptor, arguments...),
                                   "making a cuBLASLt descriptor"));
  return std::shared_ptr<T>(descriptor, [&library, destroy](T* used) {
    LogFailedRelease(
        library.ToStatus(destroy(used), "destroying a cuBLASLt descriptor"));
  });
}

}  // namespace

absl::StatusOr<CublasLtProduct> CublasLtProduct::Plan(const Shape& shape) {
  ASSIGN_OR_RETURN(const CublasLtLibrary* library, CublasLtLibrary::Open());
  ASSIGN_OR_RETURN(cublasLtHandle_t handle, library->HandleOf(shape.gpu));
  CublasLtProduct product(*library, handle);
  RETURN_IF_ERROR(product.Describe(shape));
  RETURN_IF_ERROR(product.ChooseAlgorithm(shape));
  return product;
}

absl::StatusOr<CublasLtProduct::Layout> CublasLtProduct::NewLayout(
    DType dtype, int64_t rows, int64_t columns, int64_t stride) const {
  return New(*library_, library_->layout_destroy, library_->layout_create,
             CudaTypeOf(dtype), columns, rows, stride);
}

absl::Status CublasLtProduct::Describe(const Shape& shape) {
  ASSIGN_OR_RETURN(operation_,
                   New(*library_, library_->desc_destroy, library_->desc_create,
                       CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const int32_t transposed = CUBLAS_OP_T;
  RETURN_IF_ERROR(library_->ToStatus(
      library_->desc_set(operation_.get(), CUBLASLT_MATMUL_DESC_TRANSA,
                         &transposed, sizeof(transposed)),
      "cublasLtMatmulDescSetAttribute"));
  ASSIGN_OR_RETURN(
      a_, NewLayout(shape.dtype, shape.rows, shape.inputs, shape.inputs));
  ASSIGN_OR_RETURN(weights_, NewLayout(shape.dtype, shape.outputs, shape.inputs,
                                       shape.inputs));
  ASSIGN_OR_RETURN(out_, NewLayout(DType::kF32, shape.rows, shape.outputs,
                                   shape.out_stride));
  return absl::OkStatus();
}

absl::Status CublasLtProduct::ChooseAlgorithm(const Shape& shape) {
  ASSIGN_OR_RETURN(const auto preference,
                   New(*library_, library_->preference_destroy,
                       library_->preference_create));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name,
                          auto value) {
    return library_->ToStatus(
        library_->preference_set(preference.get(), name, &value, sizeof(value)),
        "cublasLtMatmulPreferenceSetAttribute");
  };
  RETURN_IF_ERROR(
      prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes));
  for (const auto& [name, bytes] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, kInputAlignment),
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, kInputAlignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, shape.out_alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, shape.out_alignment}}) {
    RETURN_IF_ERROR(prefer(name, bytes));
  }
  // Asking for the least stride makes one check of the bits hold for them all.
  const int64_t least_stride =
      RoundUp(shape.outputs, shape.out_alignment / SizeOf(DType::kF32));
  ASSIGN_OR_RETURN(const Layout out, NewLayout(DType::kF32, shape.rows,
                                               shape.outputs, least_stride));
  int found = 0;
  RETURN_IF_ERROR(library_->ToStatus(
      library_->get_heuristic(handle_, operation_.get(), weights_.get(),
                              a_.get(), out.get(), out.get(), preference.get(),
                              1, &choice_, &found),
      "cublasLtMatmulAlgoGetHeuristic"));
  if (found == 0 || choice_.state != CUBLAS_STATUS_SUCCESS) {
    return absl::UnimplementedError("cuBLASLt has no algorithm for the shape");
  }
  return absl::OkStatus();
}

absl::Status CublasLtProduct::Launch(const std::byte* a,
                                     const std::byte* weights, std::byte* out,
                                     std::byte* workspace,
                                     cudaStream_t stream) const {
  constexpr float kAlpha = 1;
  constexpr float kBeta = 0;
  return library_->ToStatus(
      library_->matmul(handle_, operation_.get(), &kAlpha, weights,
                       weights_.get(), a, a_.get(), &kBeta, out, out_.get(),
                       out, out_.get(), &choice_.algo,
                       choice_.workspaceSize == 0 ? nullptr : workspace,
                       choice_.workspaceSize, stream),
      "cublasLtMatmul");
}

}  // namespace lockstep::ops::cuda
