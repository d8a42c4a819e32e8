// Gemm's vendor slot.

#include "ops/base/gemm.h"
#include "ops/native/cuda/cublas_lt_product.h"
#include "ops/native/cuda/kernels/narrow.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<Gemm, DeviceType::kCuda, kVendorSlot> final : public Gemm {
  using Product = cuda::CublasLtProduct;

  absl::Status Run(const Handle& handle, const ConstView& a, const ConstView& b,
                   const View& out) override {
    if (IsQuantized(b.dtype())) {
      return Error(absl::StatusCode::kUnimplemented,
                   "Gemm: cuBLASLt does not take %s weights", Name(b.dtype()));
    }
    if (out.geometry().elements() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    Product::Shape shape = {.dtype = b.dtype(),
                            .rows = a.size(0),
                            .outputs = out.size(1),
                            .inputs = b.size(2),
                            .out_stride = out.stride(0),
                            .out_alignment = RowAlignment(out)};
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaGetDevice, &shape.gpu));
    // An instance's geometry fixes all but the GPU and the alignment.
    if (shape != planned_) {
      product_ = Product::Plan(shape);
      planned_ = shape;
    }
    RETURN_IF_ERROR(product_.status());

    const int64_t narrowed_bytes =
        RoundUp(shape.rows * shape.inputs * SizeOf(shape.dtype),
                Product::kWorkspaceAlignment);
    ASSIGN_OR_RETURN(std::byte* const scratch,
                     cuda::ReserveBytes(
                         handle, narrowed_bytes + product_->workspace_bytes()));
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(
        cuda::LaunchNarrow, cuda::MatrixOf<const float>(a), shape.dtype,
        scratch, static_cast<int>(shape.inputs), stream));
    return product_->Launch(scratch, b.bytes(), out.bytes(),
                            scratch + narrowed_bytes, stream);
  }

  Product::Shape planned_;
  absl::StatusOr<Product> product_;
};

LOCKSTEP_REGISTER_OPERATOR(Gemm, kCuda, kVendorSlot);

}  // namespace lockstep::ops
