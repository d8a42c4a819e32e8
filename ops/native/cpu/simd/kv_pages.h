#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_H_

#include <cstdint>
#include <type_traits>

#include "ops/layouts.h"

// The order of elements in the CPU's KV cache.
//
// In a page, a head has two parts, its keys and then its values. A part is a
// block of 32 lines of 32 elements for each 32 dimensions. A line of keys holds
// one dimension of all the tokens, and a line of values 32 dimensions of one
// token, so that no sum of attention crosses vector lanes. As int8, a part ends
// with its tokens' scales.

namespace lockstep::ops::cpu {

static_assert(kPageTokens == kPanelWidth);
inline constexpr int kKeys = 0;
inline constexpr int kValues = 1;
inline constexpr int64_t kBlockElements = kPageTokens * kPanelWidth;

constexpr int64_t BlocksInPart(int64_t head_dim) {
  return DivideRoundingUp(head_dim, kPanelWidth);
}

constexpr int64_t KeyOffset(int64_t token, int64_t dim) {
  return dim * kPanelWidth + token;
}

constexpr int64_t ValueOffset(int64_t token, int64_t dim) {
  return dim / kPanelWidth * kBlockElements + token * kPanelWidth +
         dim % kPanelWidth;
}

constexpr int64_t OffsetInPart(int part, int64_t token, int64_t dim) {
  return part == kKeys ? KeyOffset(token, dim) : ValueOffset(token, dim);
}

template <typename T>
inline constexpr bool kHasScales = std::is_same_v<T, int8_t>;

inline const float* ScalesOf(const int8_t* part, int64_t head_dim) {
  return reinterpret_cast<const float*>(part + BlocksInPart(head_dim) *
                                                   kBlockElements);
}

inline float* ScalesOf(int8_t* part, int64_t head_dim) {
  return reinterpret_cast<float*>(part +
                                  BlocksInPart(head_dim) * kBlockElements);
}

// Calls `visit` with a value of the type of a cache's elements.
template <typename Visitor>
decltype(auto) VisitCacheType(DType dtype, const Visitor& visit) {
  if (dtype == DType::kInt8) return visit(int8_t{});
  if (dtype == DType::kF16) return visit(F16{});
  return visit(float{});
}

// The keys or the values of a head in a page.
template <typename Byte>
Byte* PartOf(const BasicView<Byte>& cache, int64_t page, int64_t head,
             int part) {
  return cache.bytes() + (page * cache.stride(0) + head * cache.stride(1) +
                          part * cache.stride(2)) *
                             SizeOf(cache.dtype());
}

// Reads one number of a cache, for the reference operators.
class CachedHead {
 public:
  CachedHead(const ConstView& cache, const int32_t* pages, int64_t head,
             int64_t head_dim)
      : cache_(cache), pages_(pages), head_(head), head_dim_(head_dim) {}

  double At(int part, int64_t position, int64_t dim) const {
    const int64_t token = position % kPageTokens;
    return VisitCacheType(cache_.dtype(), [&]<typename T>(T) -> double {
      const T* const elements =
          cache_.data<T>(pages_[position / kPageTokens], head_, part);
      const T element = elements[OffsetInPart(part, token, dim)];
      if constexpr (kHasScales<T>) {
        return element * double{ScalesOf(elements, head_dim_)[token]};
      } else {
        return ToFloat(element);
      }
    });
  }

 private:
  const ConstView& cache_;
  const int32_t* pages_;
  int64_t head_;
  int64_t head_dim_;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_H_
