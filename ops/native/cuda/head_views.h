#ifndef LOCKSTEP_OPS_NATIVE_CUDA_HEAD_VIEWS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_HEAD_VIEWS_H_

#include <string_view>

#include "absl/status/status.h"
#include "core/status_macros.h"
#include "ops/layouts.h"
#include "ops/native/cuda/kernels/heads.h"
#include "ops/tensor_view.h"

// Turns views into the heads and pages that kernels take.
namespace lockstep::ops::cuda {

static_assert(kTokensPerPage == kPageTokens && kPanelWidth == 32);

inline absl::Status CheckHeadDim(std::string_view op, int64_t head_dim) {
  if (head_dim <= kMaxHeadDim) return absl::OkStatus();
  return Invalid("%s: head_dim is %d, but a GPU takes at most %d", op, head_dim,
                 kMaxHeadDim);
}

template <typename T, typename Byte>
Heads<T> HeadsOf(const BasicView<Byte>& view) {
  return {.data = view.template data<float>(),
          .token_stride = view.stride(0),
          .head_stride = view.stride(1),
          .count = static_cast<int>(view.size(1))};
}

inline KvFormat KvFormatOf(DType dtype) {
  if (dtype == DType::kInt8) return KvFormat::kInt8;
  return dtype == DType::kF16 ? KvFormat::kF16 : KvFormat::kF32;
}

template <typename Byte>
KvPages<Byte> PagesOf(const BasicView<Byte>& cache) {
  const int64_t per_token = cache.size(3) / kPageTokens;
  const int64_t scale = cache.dtype() == DType::kInt8 ? sizeof(float) : 0;
  return {.data = cache.bytes(),
          .format = KvFormatOf(cache.dtype()),
          .heads = static_cast<int>(cache.size(1)),
          .width = static_cast<int>(per_token - scale),
          .elements_per_token = static_cast<int>(per_token)};
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_HEAD_VIEWS_H_
