#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PAGES_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PAGES_CUH_

#include "ops/native/cuda/kernels/attention_batch.cuh"
#include "ops/native/cuda/kernels/attention_tile.cuh"

// How the pages of a cache reach a tile, which always takes them as f16.
//
// The whole block widens a page of int8 in shared memory. In their registers,
// each of a prefill's warps would repeat that work, and in decode one would do
// it alone. Both formats can then share their kernels, too.
namespace lockstep::ops::cuda {

// The splits `first`, `first + step` and so on, of some tokens.
struct SplitWalk {
  __device__ int pages() const { return tokens.end_page(); }
  __device__ int end() const { return tokens.end_split(); }

  // The walk's first page in `split` or a later one, or pages() if it has none.
  __device__ int FirstPageFrom(int split) const {
#pragma unroll 1
    for (; split < end(); split += step) {
      if (tokens.Reaches(split)) return tokens.FirstPageIn(split);
    }
    return pages();
  }

  int first;
  int step;
  TokenSpan tokens;
};

// Two neighbours among four integers, from byte `first` on, times `scale`.
__device__ inline uint32_t WidenPair(uint32_t integers, int first,
                                     float scale) {
  // As the lowest byte of 2^23, an unsigned byte adds its own value. That is
  // quicker than a conversion.
  const auto at = [&](int byte) {
    const uint32_t bits =
        __byte_perm(integers ^ 0x80808080, 0x4B000000, 0x7440 + byte);
    return (__uint_as_float(bits) - (0x1p23F + 128)) * scale;
  };
  return PackSaturated<__half>(at(first), at(first + 1));
}

__device__ inline Piece WidenEight(uint32_t low, uint32_t high, float scale) {
  return {WidenPair(low, 0, scale), WidenPair(low, 2, scale),
          WidenPair(high, 0, scale), WidenPair(high, 2, scale)};
}

// Brings the pages of a walk to shared memory ahead of their use. Every thread
// of the block makes each call. `kSpread` is whether blocks share out splits.
template <typename Shape, bool kSpread>
class PageStream {
 public:
  __device__ PageStream(const AttentionProblem& problem,
                        const Sequence& sequence, int kv_head, int slice,
                        const SplitWalk& walk)
      : cache_(problem.cache),
        page_ids_(sequence.pages),
        first_piece_(2 * kv_head * PiecesPerHead() + threadIdx.x),
        first_value_dim_(slice * Shape::kValueWidth),
        walk_(walk),
        page_(walk.FirstPageFrom(walk.first)),
        page_id_(page_ids_[page_]) {
#pragma unroll 1
    for (int stage = 0; stage < Shape::kStages - 1; ++stage) Fetch(stage);
  }

  // The keys of the next page, which its values follow. They stay until the
  // next call.
  __device__ const Piece* Next() {
    AwaitCopies<Shape::kStages - 2>();
    __syncthreads();
    Fetch(stage_);
    stage_ = stage_ + 1 == Shape::kStages ? 0 : stage_ + 1;
    if (!is_int8()) return Shared().stages[stage_];

    const auto& from = Shared().int8.stages[stage_];
    Piece* const to = Shared().int8.widened;
    Widen(from.keys, from.scales[0][Lane()], to);
    Widen(from.values, from.scales[1][Lane()], to + Shape::kKeyPieces);
    __syncthreads();
    return to;
  }

 private:
  static_assert(kTokensPerPage == kWarpSize);
  static_assert(sizeof(typename Shape::Int8Stages) <=
                sizeof(Shape::Shared::stages));

  static __device__ typename Shape::Shared& Shared() {
    return *DynamicShared<typename Shape::Shared>();
  }

  __device__ bool is_int8() const { return cache_.format == KvFormat::kInt8; }

  // Of its keys, or of its values.
  __device__ int PiecesPerHead() const {
    return cache_.elements_per_token *
           (is_int8() ? kTokensPerPage / 16 : kTokensPerPage / 8);
  }

  __device__ void Fetch(int stage) {
    if (page_ < walk_.pages()) {
      const Piece* const keys =
          reinterpret_cast<const Piece*>(cache_.data) + first_piece_ +
          int64_t{page_id_} * (2 * cache_.heads * PiecesPerHead());
      const Piece* const values = keys + PiecesPerHead();
      if (is_int8()) {
        auto& to = Shared().int8.stages[stage];
        Copy<Shape::kKeyWidth, 16>(keys, 0, to.keys);
        Copy<Shape::kValueWidth, 16>(values, first_value_dim_, to.values);
        if (Warp() < 2)
          CopyScale(Warp() == 0 ? keys : values, to.scales[Warp()]);
      } else {
        Piece* const to = Shared().stages[stage];
        Copy<Shape::kKeyWidth, 8>(keys, 0, to);
        Copy<Shape::kValueWidth, 8>(values, first_value_dim_,
                                    to + Shape::kKeyPieces);
      }
      Advance();
    }
    CommitCopies();
  }

  // Each lane copies one token. Those outside the walk may never have been
  // written, so they become zeros.
  __device__ bool IsWritten() const {
    return walk_.tokens.contains(page_ * kTokensPerPage + Lane());
  }

  // The warps take turns, with a piece of every token each. `from` is this
  // thread's first. The dimensions that the cache lacks become zeros.
  template <int kDims, int kPieceDims>
  __device__ void Copy(const Piece* from, int first_dim, Piece* to) const {
    constexpr int kRoundDims = kTileWarps * kPieceDims;
    const bool written = IsWritten();
    from += first_dim / kPieceDims * kTokensPerPage;
#pragma unroll
    for (int i = 0; i < PartsToCover(kDims, kRoundDims); ++i) {
      // Both widths are multiples of 32, so only that part of `dim` matters.
      const int dim =
          i * kRoundDims + (kRoundDims == 32 ? 0 : Warp() * kPieceDims);
      if (kDims % kRoundDims != 0 && dim >= kDims) break;
      CopyAsync(to + i * kTileThreads + threadIdx.x, from + i * kTileThreads,
                written && first_dim + dim < cache_.width);
    }
  }

  __device__ void CopyScale(const Piece* from, float* to) const {
    const auto* const head =
        reinterpret_cast<const std::byte*>(from - threadIdx.x);
    CopyWordAsync(to + Lane(), head + cache_.ScaleOffset(Lane()), IsWritten());
  }

  // Makes two pieces of each. `scale` is that of this lane's token.
  template <int kPieces>
  static __device__ void Widen(const Piece (&from)[kPieces], float scale,
                               Piece* to) {
    to += 2 * Warp() * kTokensPerPage + Lane();
    // At a width of 128, either kernel spills with the other's choice.
    constexpr int kUnrolled = kSpread ? 1 : PartsToCover(kPieces, kTileThreads);
#pragma unroll kUnrolled
    for (int first = 0; first < kPieces; first += kTileThreads) {
      const int own = first + threadIdx.x;
      if (kPieces % kTileThreads != 0 && own >= kPieces) break;
      const Piece integers = from[own];
      to[2 * first] = WidenEight(integers.x, integers.y, scale);
      to[2 * first + kTokensPerPage] =
          WidenEight(integers.z, integers.w, scale);
    }
  }

  // Reads the page table a step early, which hides the wait for it.
  __device__ void Advance() {
    const int next_split = SplitOfPage(page_) + walk_.step;
    page_ = NextPageInSplit(page_);
    if (page_ >= walk_.pages()) page_ = walk_.FirstPageFrom(next_split);
    if (page_ < walk_.pages()) page_id_ = page_ids_[page_];
  }

  const KvPages<const std::byte>& cache_;
  const int32_t* const page_ids_;
  const int first_piece_;  // Of this thread, within a page.
  const int first_value_dim_;
  const SplitWalk walk_;
  int page_;  // The next to fetch. It is past the walk once there is none.
  int page_id_;
  int stage_ = Shape::kStages - 1;  // The one that Next() gave last.
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PAGES_CUH_
