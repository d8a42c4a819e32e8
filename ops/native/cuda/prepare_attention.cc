// PrepareAttention, and two of its parts that are operators of their own. All
// three run one kernel.

#include "ops/base/prepare_attention.h"

#include "ops/base/rope.h"
#include "ops/base/write_kv.h"
#include "ops/native/cuda/head_views.h"
#include "ops/native/cuda/kernels/prepare_heads.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

static_assert(WriteKv::kNoSlot < 0);

cuda::HeadNorm HeadNormOf(const NormParams& norm) {
  if (!norm.weight.present()) return {};
  return {.weight = norm.weight.data<float>(),
          .bias = norm.bias.data<float>(),
          .epsilon = norm.epsilon,
          .centers = norm.kind == NormKind::kLayer};
}

// `heads` gives `work` its tokens and its head_dim.
absl::Status Prepare(const Handle& handle, std::string_view op,
                     const ConstView& heads, cuda::HeadPreparation work) {
  RETURN_IF_ERROR(cuda::CheckHeadDim(op, heads.size(2)));
  work.tokens = static_cast<int>(heads.size(0));
  work.head_dim = static_cast<int>(heads.size(2));
  ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
  return cuda::ToStatus(cuda::LaunchPrepareHeads(work, stream), op);
}

}  // namespace

template <>
class Operator<PrepareAttention, DeviceType::kCuda, kTunedSlot> final
    : public PrepareAttention {
  absl::Status Run(const Handle& handle, const View& heads,
                   const HeadTransforms& transforms, const ConstView& slots,
                   const View& cache) override {
    const Range values = {heads.size(1) - cache.size(1), heads.size(1)};
    const Range keys = values.Shifted(-values.size());
    return Prepare(
        handle, kName, heads,
        {.queries = cuda::HeadsOf<float>(heads.Slice(1, {0, keys.begin})),
         .keys = cuda::HeadsOf<const float>(heads.Slice(1, keys)),
         .values = cuda::HeadsOf<const float>(heads.Slice(1, values)),
         .query_norm = HeadNormOf(transforms.query_norm),
         .key_norm = HeadNormOf(transforms.key_norm),
         .angles = cuda::MatrixOf<const float>(transforms.angles),
         .slots = slots.data<int32_t>(),
         .cache = cuda::PagesOf(cache)});
  }
};

template <>
class Operator<Rope, DeviceType::kCuda, kTunedSlot> final : public Rope {
  absl::Status Run(const Handle& handle, const ConstView& angles,
                   const View& x) override {
    return Prepare(handle, kName, x,
                   {.queries = cuda::HeadsOf<float>(x),
                    .angles = cuda::MatrixOf<const float>(angles)});
  }
};

template <>
class Operator<WriteKv, DeviceType::kCuda, kTunedSlot> final : public WriteKv {
  absl::Status Run(const Handle& handle, const ConstView& keys,
                   const ConstView& values, const ConstView& slots,
                   const View& cache) override {
    return Prepare(handle, kName, keys,
                   {.keys = cuda::HeadsOf<const float>(keys),
                    .values = cuda::HeadsOf<const float>(values),
                    .slots = slots.data<int32_t>(),
                    .cache = cuda::PagesOf(cache)});
  }
};

LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(Rope, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCuda, kTunedSlot);

}  // namespace lockstep::ops
