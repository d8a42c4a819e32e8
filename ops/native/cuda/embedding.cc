#include "ops/base/embedding.h"

#include "ops/native/cuda/kernels/embedding.h"
#include "ops/native/cuda/packed_weights.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<Embedding, DeviceType::kCuda, kTunedSlot> final
    : public Embedding {
  absl::Status Run(const Handle& handle, const ConstView& ids,
                   const ConstView& table, const HeldIds& held,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::EmbeddingArguments arguments = {
        .ids = ids.data<int32_t>(),
        .dtype = table.dtype(),
        .table = cuda::WeightsOf<const void>(table),
        .first_id = held.range.begin,
        .end_id = held.range.end,
        .out = cuda::MatrixOf<float>(out)};
    if (IsQuantized(table.dtype())) {
      RETURN_IF_ERROR(cuda::CheckBlockAlignment("Embedding: `table`", table));
    }
    return LOCKSTEP_CUDA_CALL(cuda::LaunchEmbedding, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Embedding, kCuda, kTunedSlot);

}  // namespace lockstep::ops
