#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_HEADS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_HEADS_H_

#include <cstddef>
#include <cstdint>

// Heads of activations and of the KV cache, as kernels take them.
namespace lockstep::ops::cuda {

// The kernels keep a head in registers.
inline constexpr int kMaxHeadDim = 256;

// ops::kPageTokens, for files that nvcc compiles.
inline constexpr int kTokensPerPage = 32;

// A tensor of [tokens, count, head_dim].
template <typename T>
struct Heads {
  constexpr T* At(int token, int head) const {
    return data + token * token_stride + head * head_stride;
  }

  T* data = nullptr;
  int64_t token_stride = 0;
  int64_t head_stride = 0;
  int count = 0;
};

// Those keys or values of a page that belong to one head are
// [width / 8][32 tokens][8 dimensions]. In f16 each 8x8 matrix of `ldmatrix` is
// then 128 adjacent bytes, so a flat copy to shared memory can be read without
// bank conflicts.
constexpr int OffsetInPage(int token, int dim) {
  return (dim / 8 * kTokensPerPage + token) * 8 + dim % 8;
}

// In int8 they are [width / 16][32 tokens][16 dimensions], so that again one
// token has the 16 bytes of a copy. The f32 scales of the 32 tokens follow.
constexpr int Int8OffsetInPage(int token, int dim) {
  return (dim / 16 * kTokensPerPage + token) * 16 + dim % 16;
}

enum class KvFormat : uint8_t { kF32, kF16, kInt8 };

// One layer's cache. In a slot that was written, the dimensions from head_dim
// on are 0 and no value is NaN, because a masked token still meets a weight of
// 0 on the tensor cores. A NaN goes to the key instead, which a mask does hide.
template <typename Byte>
struct KvPages {
  // In int8 an element is a byte, and the scales count.
  constexpr int elements_per_head() const {
    return kTokensPerPage * elements_per_token;
  }

  // In int8, where a token's scale lies after the first of its head's bytes.
  constexpr int ScaleOffset(int token) const {
    return kTokensPerPage * width + token * static_cast<int>(sizeof(float));
  }

  // The first of a head's keys, in elements. Its values follow them.
  constexpr int64_t KeysOf(int page, int head) const {
    return (int64_t{page} * heads + head) * (2 * elements_per_head());
  }

  Byte* data = nullptr;
  KvFormat format = KvFormat::kF32;
  int heads = 0;
  int width = 0;  // head_dim, rounded up to a multiple of 32.
  int elements_per_token = 0;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_HEADS_H_
