#include "ops/base/gemm.h"

#include <span>
#include <utility>

#include "ops/base/experts.h"
#include "ops/native/cuda/gemm_tiles.h"
#include "ops/native/cuda/kernels/gemm.h"
#include "ops/native/cuda/kernels/narrow.h"
#include "ops/native/cuda/packed_weights.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

static_assert(kCudaInputMultiple == cuda::kGemmInputMultiple);
static_assert(cuda::kQuantizedGemmTiles.size() <= cuda::kGemmTiles.size(),
              "Each tile needs a slot");

// Whether cp.async can copy the rows, 16 aligned bytes at a time.
bool IsCopyable(const cuda::Matrix<const void>& matrix, DType dtype) {
  constexpr int kAlignment = 16;
  if (reinterpret_cast<uintptr_t>(matrix.data) % kAlignment != 0) return false;
  // Quantized weights are copied in whole blocks.
  return IsQuantized(dtype) ||
         (matrix.stride * SizeOf(dtype) % kAlignment == 0 &&
          matrix.columns * SizeOf(dtype) % kAlignment == 0);
}

// The operands of a product, whose activations are still f32.
struct GemmOperands {
  GemmOperands(const ConstView& a, const ConstView& b, const View& out)
      : arguments{.dtype = b.dtype(),
                  .a = cuda::MatrixOf<const void>(a),
                  .weights = cuda::WeightsOf<const void>(b),
                  .out = cuda::MatrixOf<float>(out)} {}

  cuda::GemmArguments arguments;
  // The row of `a` for each of `out`. Null if they are the same.
  const int32_t* picked_rows = nullptr;
};

// `launch` reads activations of `activation_type`. Unless they suit it as they
// are, it gets a padded copy.
absl::Status Multiply(const Handle& handle, cudaStream_t stream,
                      decltype(cuda::GemmTile::launch) launch,
                      DType activation_type, const GemmOperands& operands) {
  cuda::GemmArguments arguments = operands.arguments;
  const int rows = arguments.out.rows;
  if (rows == 0 || arguments.out.columns == 0) return absl::OkStatus();
  if (!IsCopyable(arguments.weights, arguments.dtype)) {
    return Invalid("Gemm: `b` must be aligned to 16 bytes");
  }
  if (activation_type != DType::kF32 || operands.picked_rows != nullptr ||
      !IsCopyable(arguments.a, DType::kF32)) {
    const int inputs = arguments.weights.columns;
    ASSIGN_OR_RETURN(
        std::byte* const copy,
        cuda::ReserveBytes(handle, SizeOf(activation_type) * rows * inputs));
    arguments.a.rows = rows;
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(
        cuda::LaunchNarrow, arguments.a.As<const float>(), activation_type,
        copy, inputs, stream, operands.picked_rows));
    arguments.a = {copy, inputs, rows, inputs};
  }
  return cuda::ToStatus(launch(arguments, stream), "the launch of Gemm");
}

absl::Status MultiplyInTiles(const Handle& handle, cudaStream_t stream,
                             const cuda::GemmTile& tile,
                             const GemmOperands& operands) {
  const DType weights = operands.arguments.dtype;
  const DType narrow = IsQuantized(weights) ? DType::kBf16 : weights;
  return Multiply(handle, stream, tile.launch,
                  tile.reads_f32() ? DType::kF32 : narrow, operands);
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
      return Multiply(handle, stream, cuda::LaunchF32Gemm, DType::kF32,
                      {a, b, out});
    }
    ASSIGN_OR_RETURN(const int multiprocessors, CountMultiprocessors());
    const GemmOperands operands(a, b, out);
    const cuda::GemmTile& tile = cuda::ChooseGemmTile(
        b.dtype(),
        {out.size(0), out.size(1), operands.arguments.weights.columns},
        multiprocessors);
    return MultiplyInTiles(handle, stream, tile, operands);
  }
};

template <int Index>
  requires(Index >= kFirstTileSlot)
class Operator<Gemm, DeviceType::kCuda, Index> final : public Gemm {
  absl::Status Run(const Handle& handle, const ConstView& a, const ConstView& b,
                   const View& out) override {
    constexpr size_t kTile = Index - kFirstTileSlot;
    const std::span<const cuda::GemmTile> tiles = cuda::GemmTilesFor(b.dtype());
    if (kTile >= tiles.size()) {
      return Error(absl::StatusCode::kUnimplemented,
                   "Gemm: implementation %d has no tile for %s weights", Index,
                   Name(b.dtype()));
    }
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    return MultiplyInTiles(handle, stream, tiles[kTile], {a, b, out});
  }
};

template <>
class Operator<ExpertGemm, DeviceType::kCuda, kTunedSlot> final
    : public ExpertGemm {
  absl::Status Run(const Handle& handle, const ConstView& a,
                   const ExpertRows& rows, const ConstView& b,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    GemmOperands operands(a, b.Rows({0, b.size(0) / rows.experts()}), out);
    operands.arguments.expert_offsets = rows.offsets.data<int32_t>();
    operands.arguments.experts = static_cast<int>(rows.experts());
    operands.picked_rows = rows.tokens.data<int32_t>();
    if (b.dtype() == DType::kF32) {
      return Multiply(handle, stream, cuda::LaunchF32Gemm, DType::kF32,
                      operands);
    }
    return MultiplyInTiles(
        handle, stream,
        cuda::ChooseExpertTile(b.dtype(), operands.arguments.RowsToFit()),
        operands);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Gemm, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(ExpertGemm, kCuda, kTunedSlot);

[[maybe_unused]] static const bool kTileSlotsRegistered =
    []<int... kTile>(std::integer_sequence<int, kTile...>) {
      return (Gemm::Register<DeviceType::kCuda, kFirstTileSlot + kTile>() &&
              ...);
    }(std::make_integer_sequence<int, cuda::kGemmTiles.size()>());

}  // namespace lockstep::ops
