#include "ops/base/gemm.h"

#include <utility>

#include "ops/native/cuda/gemm_tiles.h"
#include "ops/native/cuda/kernels/gemm.h"
#include "ops/native/cuda/kernels/narrow.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

static_assert(kCudaInputMultiple == cuda::kGemmInputMultiple);

// Whether cp.async can copy the rows, 16 aligned bytes at a time.
bool IsCopyable(const cuda::Matrix<const void>& matrix, DType dtype) {
  constexpr int kAlignment = 16;
  return reinterpret_cast<uintptr_t>(matrix.data) % kAlignment == 0 &&
         matrix.stride * SizeOf(dtype) % kAlignment == 0 &&
         matrix.columns * SizeOf(dtype) % kAlignment == 0;
}

// `launch` reads activations of `activation_type`. Unless `a` suits it as it
// is, it gets a padded copy.
absl::Status Multiply(const Handle& handle, cudaStream_t stream,
                      decltype(cuda::GemmTile::launch) launch,
                      DType activation_type, const ConstView& a,
                      const ConstView& b, const View& out) {
  if (out.geometry().elements() == 0) return absl::OkStatus();
  cuda::GemmArguments arguments = {
      .dtype = b.dtype(),
      .a = cuda::MatrixOf<const void>(a),
      .weights = cuda::PackedMatrixOf<const void>(b),
      .out = cuda::MatrixOf<float>(out)};
  if (!IsCopyable(arguments.weights, b.dtype())) {
    return Invalid("Gemm: `b` must be aligned to 16 bytes");
  }
  if (activation_type != a.dtype() || !IsCopyable(arguments.a, a.dtype())) {
    const int rows = arguments.a.rows;
    const int inputs = arguments.weights.columns;
    ASSIGN_OR_RETURN(
        std::byte* const copy,
        cuda::ReserveBytes(handle, SizeOf(activation_type) * rows * inputs));
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cuda::LaunchNarrow,
                                       cuda::MatrixOf<const float>(a),
                                       activation_type, copy, inputs, stream));
    arguments.a = {copy, inputs, rows, inputs};
  }
  return cuda::ToStatus(launch(arguments, stream), "the launch of Gemm");
}

absl::Status MultiplyInTiles(const Handle& handle, cudaStream_t stream,
                             const cuda::GemmTile& tile, const ConstView& a,
                             const ConstView& b, const View& out) {
  return Multiply(handle, stream, tile.launch,
                  tile.reads_f32() ? DType::kF32 : b.dtype(), a, b, out);
}

absl::StatusOr<int> CountMultiprocessors() {
  int gpu = 0;
  int count = 0;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaGetDevice, &gpu));
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaDeviceGetAttribute, &count,
                                     cudaDevAttrMultiProcessorCount, gpu));
  return count;
}

}  // namespace

template <>
class Operator<Gemm, DeviceType::kCuda, kTunedSlot> final : public Gemm {
  absl::Status Run(const Handle& handle, const ConstView& a, const ConstView& b,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    if (b.dtype() == DType::kF32) {
      return Multiply(handle, stream, cuda::LaunchF32Gemm, DType::kF32, a, b,
                      out);
    }
    ASSIGN_OR_RETURN(const int multiprocessors, CountMultiprocessors());
    const cuda::GemmTile& tile = cuda::ChooseGemmTile(
        {out.size(0), out.size(1), b.size(2)}, multiprocessors);
    return MultiplyInTiles(handle, stream, tile, a, b, out);
  }
};

template <int Index>
  requires(Index >= kFirstTileSlot)
class Operator<Gemm, DeviceType::kCuda, Index> final : public Gemm {
  absl::Status Run(const Handle& handle, const ConstView& a, const ConstView& b,
                   const View& out) override {
    if (b.dtype() == DType::kF32) {
      return Invalid("Gemm: implementation %d needs 16-bit weights", Index);
    }
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    return MultiplyInTiles(handle, stream,
                           cuda::kGemmTiles[Index - kFirstTileSlot], a, b, out);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Gemm, kCuda, kTunedSlot);

[[maybe_unused]] static const bool kTileSlotsRegistered =
    []<int... kTile>(std::integer_sequence<int, kTile...>) {
      return (Gemm::Register<DeviceType::kCuda, kFirstTileSlot + kTile>() &&
              ...);
    }(std::make_integer_sequence<int, cuda::kGemmTiles.size()>());

}  // namespace lockstep::ops
