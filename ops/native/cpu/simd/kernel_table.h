#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNEL_TABLE_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNEL_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/base/activation.h"
#include "ops/base/norm.h"
#include "ops/block_sparsity.h"
#include "ops/dtype.h"
#include "ops/native/cpu/simd/attention.h"
#include "ops/native/cpu/simd/quantized_blocks.h"
#include "ops/native/cpu/simd/recurrent.h"
#include "ops/native/cpu/simd/window_scoring.h"
#include "ops/partition.h"

// The single-threaded inner loops of the tuned operators.
namespace lockstep::ops::cpu {

// No instruction set has more rows in a tile.
inline constexpr int kMaxTileRows = 12;

// c (+)= a * b, for a tile of activations and some panels. Strides count
// elements.
struct TileProduct {
  int rows;
  int64_t panels;
  int64_t depth;

  const float* a;
  int64_t a_block_stride;  // From one block of 32 columns to the next.
  const void* b;
  int64_t b_panel_stride;
  float* c;
  int64_t c_row_stride;
  int64_t c_panel_stride;
  bool accumulate;  // Whether the chains continue from `c` or start at 0.

  // With line k of each panel, the kernel prefetches the address that lies
  // `prefetch_offset + k * prefetch_step` bytes after that panel's start.
  int64_t prefetch_offset;
  int64_t prefetch_step;
};

inline constexpr int kMaxQuantizedRows = 96;

// c = a * b, for rows of quantized activations and neighbouring panels of
// quantized weights. Strides count elements.
struct QuantizedTile {
  int rows;  // At most kMaxQuantizedRows.
  int64_t outputs;
  int64_t groups;

  const ActivationGroup* a;  // Rows are neighbours.
  int64_t a_group_stride;
  const std::byte* b;
  float* c;
  int64_t c_row_stride;
};

// For bf16 weights, two inputs at a time.
struct PairKernels {
  // Rounds `n` values, an even number, to bf16 for one row of a tile.
  void (*pack)(const float* x, int64_t n, float* row,
               int64_t block_stride) = nullptr;
  // Each element of `a`, and each step of the depth, is a pair of inputs.
  void (*multiply)(const TileProduct& product) = nullptr;
};

struct KernelTable {
  // avx512bf16, avx512, avx2, neon or portable. Tables that agree in it give
  // the same bits.
  std::string_view isa;
  int tile_rows;  // The most rows that the registers hold.

  void (*multiply)(DType b_dtype, const TileProduct& product);
  PairKernels pairs;  // Null without the instructions for them.
  // Packs 32 rows, `row_stride` elements apart, whose `depth` is even.
  void (*pack_panel)(DType dtype, const void* rows, int64_t row_stride,
                     int64_t depth, void* panel);

  // Makes blocks of a panel of floats.
  void (*quantize_panel)(DType from, const void* panel, int64_t depth, DType to,
                         std::byte* blocks);
  // Makes groups of `n` values, for a product with that type of `weights`.
  void (*quantize_activations)(const float* x, int64_t n, DType weights,
                               ActivationGroup* out, int64_t out_stride);
  void (*multiply_quantized)(DType b_dtype, const QuantizedTile& tile);

  // Stores a head of the `token` of a page in that page's `keys` and `values`.
  void (*store_token)(DType dtype, const float* key, const float* value,
                      int64_t head_dim, int64_t token, void* keys,
                      void* values);
  int query_rows;  // The most in an AttentionTile.
  // Fills the rows of `out` that see any of `cached`. Meanwhile it prefetches
  // the start of `next`, which may be empty.
  void (*attend_split)(const AttentionTile& tile, const CachedSplit& cached,
                       const CachedSplit& next, PartialAttention out);
  // Folds the result for `split` into that for all splits before it. A row that
  // sees none of those is copied.
  void (*merge_split)(const AttentionTile& tile, int64_t split,
                      PartialAttention next, PartialAttention total);

  void (*recur)(const RecurrentHead& head);
  void (*convolve)(const ConvolvedChannels& block);
  void (*delta_gates)(const float* speeds, const float* biases, int64_t n,
                      float* decays, float* rates);

  // Adds those of a page's keys of one head that are among `tokens` to `sums`.
  void (*add_keys)(DType dtype, const void* keys, Range tokens,
                   int64_t head_dim, float* sums);
  // For each head, log(sum(exp(logit))) over the first `count` windows.
  void (*log_sum_windows)(const WindowScoring& scoring,
                          const KeyWindows& windows, int count,
                          float* log_sums);
  // For each window of `range`, the sum over heads of exp(logit - log_sum).
  void (*score_windows)(const WindowScoring& scoring, const KeyWindows& windows,
                        Range range, const float* log_sums, float* scores);

  // These work on `n` values, and an output may be an input.
  void (*add)(const float* a, const float* b, int64_t n, float* out);
  void (*scale)(const float* x, float factor, int64_t n, float* out);
  void (*normalize)(const float* x, const NormParams& params, int64_t n,
                    float* out);
  void (*activate)(ActivationKind kind, const float* x,
                   const float* multiplier_or_null, int64_t n, float* out);
  // Rotates the pairs (x[i], x[n + i]) by (angles[i], angles[n + i]).
  void (*rotate)(const float* angles, int64_t n, float* x);
  // out = (byte `channel` of a pixel) * scale + offset
  void (*unpack_channel)(const uint32_t* pixels, int channel, float scale,
                         float offset, int64_t n, float* out);
  // NaN if any value is.
  float (*max)(const float* x, int64_t n);
  // out = exp((x - max) / temperature)
  void (*softmax_weights)(const float* x, float max, float temperature,
                          int64_t n, float* out);
  // The sum of exp(x - max).
  float (*softmax_sum)(const float* x, float max, int64_t n);
  // The sum of trunc(weight * 2^40) over those of up to 1,024 softmax_weights
  // that are at least `least_weight`.
  int64_t (*sum_masses)(const float* x, float max, float temperature,
                        float least_weight, int64_t n);
  // Copies the values from `least` up, with their ids, and counts them. Absent
  // ids count from `first_id`. Ids and outputs have room for whole vectors, and
  // an output may start at or before its input.
  int64_t (*keep_logits)(const float* x, const int32_t* ids_or_null,
                         int32_t first_id, int64_t n, float least, float* kept,
                         int32_t* kept_ids);
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNEL_TABLE_H_
