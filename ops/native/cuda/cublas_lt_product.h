#ifndef LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_PRODUCT_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ops/dtype.h"
#include "ops/native/cuda/cublas_lt_library.h"

namespace lockstep::ops::cuda {

// cuBLASLt's descriptors and algorithm for out = a * transpose(weights), where
// all three are row-major and `out` is f32.
class CublasLtProduct {
 public:
  static constexpr int64_t kWorkspaceAlignment = 256;

  struct Shape {
    int gpu = 0;
    // Of `a` and `weights`. Both are dense, and their rows are 16-byte aligned.
    DType dtype = DType::kF32;
    int64_t rows = 0;
    int64_t outputs = 0;
    int64_t inputs = 0;
    int64_t out_stride = 0;
    uint32_t out_alignment = 0;  // In bytes, of each row.

    bool operator==(const Shape&) const = default;
  };

  // The algorithm does not depend on `out_stride`. `shape.gpu` must be the
  // thread's device. Fails as kVendorSlot does.
  static absl::StatusOr<CublasLtProduct> Plan(const Shape& shape);

  int64_t workspace_bytes() const {
    return static_cast<int64_t>(choice_.workspaceSize);
  }

  absl::Status Launch(const std::byte* a, const std::byte* weights,
                      std::byte* out, std::byte* workspace,
                      cudaStream_t stream) const;

 private:
  // Each kind has a function of its own that destroys it.
  template <typename T>
  using Descriptor = std::shared_ptr<T>;
  using Layout = Descriptor<cublasLtMatrixLayoutOpaque_t>;

  CublasLtProduct(const CublasLtLibrary& library, cublasLtHandle_t handle)
      : library_(&library), handle_(handle) {}

  absl::StatusOr<Layout> NewLayout(DType dtype, int64_t rows, int64_t columns,
                                   int64_t stride) const;
  absl::Status Describe(const Shape& shape);
  absl::Status ChooseAlgorithm(const Shape& shape);

  const CublasLtLibrary* library_;
  cublasLtHandle_t handle_;
  Descriptor<cublasLtMatmulDescOpaque_t> operation_;
  Layout a_;
  Layout weights_;
  Layout out_;
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_CUBLAS_LT_PRODUCT_H_
