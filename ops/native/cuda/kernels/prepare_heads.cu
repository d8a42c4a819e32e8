// A warp takes one query of a token, or one key with its value. Lane l holds
// dimensions l, l + 32 and so on. Decode is all latency, so every load is
// issued before the first is used.

#include <cfloat>
#include <cmath>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/prepare_heads.h"
#include "ops/native/cuda/kernels/warp.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kMostInt8 = 127;

__device__ int DimOf(int part) { return part * kWarpSize + Lane(); }

// A lane's share of a head. Dimensions from `count` on are 0.
template <int kParts>
struct Share {
  __device__ Share(const float* from, int count) {
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      parts[i] = DimOf(i) < count ? from[DimOf(i)] : 0;
    }
  }

  float parts[kParts];
};

template <int kParts>
class Normalization {
 public:
  __device__ Normalization(const HeadNorm& norm, int head_dim)
      : norm_(norm),
        head_dim_(head_dim),
        weight_(norm.weight, norm.weight != nullptr ? head_dim : 0),
        bias_(norm.bias, norm.bias != nullptr ? head_dim : 0) {}

  __device__ void Apply(float (&x)[kParts]) const {
    if (norm_.weight == nullptr) return;
    if (norm_.centers) Center(x);
    float squares = 0;
#pragma unroll
    for (const float value : x) squares = fmaf(value, value, squares);
    const float scale = rsqrtf(SumInWarp(squares) / head_dim_ + norm_.epsilon);
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      if (DimOf(i) >= head_dim_) continue;
      x[i] = fmaf(x[i] * scale, weight_.parts[i], bias_.parts[i]);
    }
  }

 private:
  __device__ void Center(float (&x)[kParts]) const {
    float sum = 0;
#pragma unroll
    for (const float value : x) sum += value;
    const float mean = SumInWarp(sum) / head_dim_;
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      if (DimOf(i) < head_dim_) x[i] -= mean;
    }
  }

  const HeadNorm norm_;
  const int head_dim_;
  const Share<kParts> weight_;
  const Share<kParts> bias_;
};

template <int kParts>
class Rotation {
 public:
  __device__ Rotation(const float* angles, int pairs) : pairs_(pairs) {
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      if (DimOf(i) >= 2 * pairs) continue;
      const int pair = DimOf(i) < pairs ? DimOf(i) : DimOf(i) - pairs;
      cosines_[i] = angles[pair];
      sines_[i] = angles[pairs + pair];
    }
  }

  // A dimension's partner may be in any lane.
  __device__ void Apply(float (&x)[kParts]) const {
    __shared__ float heads[kWarps][kParts * kWarpSize];
    float* const head = heads[Warp()];
#pragma unroll
    for (int i = 0; i < kParts; ++i) head[DimOf(i)] = x[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      const int dim = DimOf(i);
      if (dim >= 2 * pairs_) continue;
      const float partner = head[dim < pairs_ ? dim + pairs_ : dim - pairs_];
      x[i] = fmaf(dim < pairs_ ? -partner : partner, sines_[i],
                  x[i] * cosines_[i]);
    }
  }

 private:
  const int pairs_;
  float cosines_[kParts] = {};
  float sines_[kParts] = {};
};

// The step between a head's integers. It is NaN if any dimension is, because
// the bits of a NaN rank above those of every number.
template <int kParts>
__device__ float Int8ScaleOf(const float (&x)[kParts]) {
  unsigned most = 0;
#pragma unroll
  for (const float value : x) {
    most = max(most, __float_as_uint(value) & 0x7FFFFFFF);
  }
  const float magnitude = __uint_as_float(MaxInWarp(most));
  return (magnitude > kMaxF16 ? kMaxF16 : magnitude) / kMostInt8;
}

// `to` is the first byte of the head's keys, or of its values.
template <int kParts>
__device__ void StoreWithScale(const KvPages<std::byte>& cache, int token,
                               const float (&x)[kParts], float scale,
                               std::byte* to) {
#pragma unroll
  for (int i = 0; i < kParts; ++i) {
    if (i * kWarpSize >= cache.width) break;
    const int steps = scale >= FLT_MIN ? __float2int_rn(x[i] / scale) : 0;
    to[Int8OffsetInPage(token, DimOf(i))] =
        static_cast<std::byte>(min(max(steps, -kMostInt8), kMostInt8));
  }
  if (Lane() == 0) {
    *reinterpret_cast<float*>(to + cache.ScaleOffset(token)) = scale;
  }
}

template <int kParts>
__device__ void StoreInt8(const KvPages<std::byte>& cache, int slot, int head,
                          const float (&keys)[kParts],
                          const float (&values)[kParts]) {
  const float key_scale = Int8ScaleOf(keys);
  const float value_scale = Int8ScaleOf(values);
  const bool usable = !isnan(value_scale);
  const int token = slot % kTokensPerPage;
  std::byte* const to = cache.data + cache.KeysOf(slot / kTokensPerPage, head);
  StoreWithScale(cache, token, keys, usable ? key_scale : NAN, to);
  StoreWithScale(cache, token, values, usable ? value_scale : 0,
                 to + cache.elements_per_head());
}

template <int kParts>
__device__ void StoreFloats(const KvPages<std::byte>& cache, int slot, int head,
                            const float (&keys)[kParts],
                            const float (&values)[kParts]) {
  const int64_t first = cache.KeysOf(slot / kTokensPerPage, head) +
                        OffsetInPage(slot % kTokensPerPage, Lane());
#pragma unroll
  for (int i = 0; i < kParts; ++i) {
    if (i * kWarpSize >= cache.width) break;
    const float key = isnan(values[i]) ? NAN : keys[i];
    const float value = isnan(values[i]) ? 0 : values[i];
    const int64_t at = first + OffsetInPage(0, i * kWarpSize);
    if (cache.format == KvFormat::kF16) {
      const uint32_t pair = PackSaturated<__half>(key, value);
      auto* const to = reinterpret_cast<uint16_t*>(cache.data) + at;
      to[0] = static_cast<uint16_t>(pair);
      to[cache.elements_per_head()] = static_cast<uint16_t>(pair >> 16);
    } else {
      auto* const to = reinterpret_cast<float*>(cache.data) + at;
      to[0] = key;
      to[cache.elements_per_head()] = value;
    }
  }
}

// x counts tokens, and y heads: the queries, then the keys.
template <int kParts>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    PrepareHeadsKernel(const HeadPreparation work) {
  const int token = blockIdx.x;
  const int head = blockIdx.y * kWarps + Warp();
  const int kv_head = head - work.queries.count;
  if (kv_head >= work.keys.count) return;
  const bool is_key = kv_head >= 0;

  const int slot = is_key ? work.slots[token] : -1;
  Share<kParts> x(
      is_key ? work.keys.At(token, kv_head) : work.queries.At(token, head),
      work.head_dim);
  const Share<kParts> value(work.values.At(token, max(kv_head, 0)),
                            is_key ? work.head_dim : 0);
  const Normalization<kParts> norm(
      HeadNorm(is_key ? work.key_norm : work.query_norm), work.head_dim);
  const Rotation<kParts> rotation(work.angles.Row(token),
                                  work.angles.columns / 2);
  norm.Apply(x.parts);
  rotation.Apply(x.parts);

  if (!is_key) {
    float* const query = work.queries.At(token, head);
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      if (DimOf(i) < work.head_dim) query[DimOf(i)] = x.parts[i];
    }
  } else if (slot >= 0 && work.cache.format == KvFormat::kInt8) {
    StoreInt8(work.cache, slot, kv_head, x.parts, value.parts);
  } else if (slot >= 0) {
    StoreFloats(work.cache, slot, kv_head, x.parts, value.parts);
  }
}

}  // namespace

cudaError_t LaunchPrepareHeads(const HeadPreparation& work,
                               cudaStream_t stream) {
  const auto kernel = work.head_dim <= 64    ? PrepareHeadsKernel<2>
                      : work.head_dim <= 128 ? PrepareHeadsKernel<4>
                                             : PrepareHeadsKernel<8>;
  static_assert(kMaxHeadDim == 8 * kWarpSize);
  const int heads = work.queries.count + work.keys.count;
  return Launch(
      kernel,
      {dim3(work.tokens, PartsToCover(heads, kWarps)), kWarps * kWarpSize},
      stream, work);
}

}  // namespace lockstep::ops::cuda
