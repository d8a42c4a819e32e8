#include <algorithm>
#include <numeric>
#include <span>

#include "ops/base/experts.h"
#include "ops/base/gemm.h"
#include "ops/native/cpu/blocked_product.h"
#include "ops/native/cpu/quantized_product.h"
#include "ops/native/cpu/runtime.h"

namespace lockstep::ops {
namespace {

Range PlacesOfExpert(const ExpertRows& rows, int64_t expert) {
  return {*rows.offsets.data<int32_t>(expert),
          *rows.offsets.data<int32_t>(expert + 1)};
}

int64_t RowAtPlace(const ExpertRows& rows, int64_t place) {
  return rows.tokens.present() ? *rows.tokens.data<int32_t>(place) : place;
}

// As many of one expert's places as stay in the L2 cache.
struct ExpertBlock {
  int64_t expert;
  Range places;
};

// The largest come first, so that threads end on small ones.
std::span<ExpertBlock> ListExpertBlocks(const ExpertRows& rows,
                                        ExpertBlock* first) {
  ExpertBlock* end = first;
  for (int64_t expert = 0; expert < rows.experts(); ++expert) {
    const Range all = PlacesOfExpert(rows, expert);
    const int64_t blocks = DivideRoundingUp(all.size(), cpu::kBlockRows);
    for (int64_t block = 0; block < blocks; ++block) {
      *end++ = {expert, EvenPart(all.size(), blocks, block).Shifted(all.begin)};
    }
  }
  std::ranges::sort(first, end, std::greater(), [](const ExpertBlock& block) {
    return block.places.size();
  });
  return {first, end};
}

// Into how many tasks each block's panels are cut. Few tasks must divide among
// the threads.
int64_t TasksPerExpertBlock(int64_t panels, int64_t blocks, int64_t threads) {
  constexpr int64_t kPlentyPerThread = 8;
  const int64_t least = DivideRoundingUp(panels, cpu::kPanelsPerTask);
  if (least * blocks >= kPlentyPerThread * threads) return least;
  return std::min(panels, RoundUp(least, threads / std::gcd(threads, blocks)));
}

}  // namespace

template <>
class Operator<ExpertGemm, DeviceType::kCpu, kReferenceSlot> final
    : public ExpertGemm {
  absl::Status Run(const Handle& handle, const ConstView& a,
                   const ExpertRows& rows, const ConstView& b,
                   const View& out) override {
    const int64_t panels = b.size(0) / rows.experts();
    for (int64_t expert = 0; expert < rows.experts(); ++expert) {
      const Range places = PlacesOfExpert(rows, expert);
      for (int64_t place = places.begin; place < places.end; ++place) {
        const int64_t row = RowAtPlace(rows, place);
        RETURN_IF_ERROR(
            Gemm::Call(handle, {kReferenceSlot}, a.Rows({row, row + 1}),
                       b.Rows(Range{expert, expert + 1}.Scaled(panels)),
                       out.Rows({place, place + 1})));
      }
    }
    return absl::OkStatus();
  }
};

// A task packs its own rows, which costs one copy for hundreds of
// multiply-adds, and lets all experts run in one parallel loop.
template <bool kMayRound>
class ThreadedExpertGemm : public ExpertGemm {
  absl::Status Run(const Handle& handle, const ConstView& a,
                   const ExpertRows& rows, const ConstView& b,
                   const View& out) override {
    if (out.geometry().elements() == 0) return absl::OkStatus();
    return IsQuantized(b.dtype())
               ? Multiply<cpu::QuantizedProduct>(handle, a, rows, b, out)
               : Multiply<cpu::BlockedProduct<kMayRound>>(handle, a, rows, b,
                                                          out);
  }

  template <typename Product>
  static absl::Status Multiply(const Handle& handle, const ConstView& a,
                               const ExpertRows& rows, const ConstView& b,
                               const View& out) {
    constexpr int64_t kCacheLine = 64;
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    const int64_t bytes_per_thread = RoundUp(
        Product::PackedBytes(std::min(out.size(0), cpu::kBlockRows), a.size(1)),
        kCacheLine);
    const int64_t packed_bytes = bytes_per_thread * pool.threads();
    const int64_t most_blocks = rows.experts() + out.size(0) / cpu::kBlockRows;
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        cpu::ReserveBytes(
            handle, packed_bytes + most_blocks * int64_t{sizeof(ExpertBlock)}));
    const std::span<ExpertBlock> blocks = ListExpertBlocks(
        rows, reinterpret_cast<ExpertBlock*>(scratch + packed_bytes));

    const int64_t panels = b.size(0) / rows.experts();
    const int64_t parts =
        TasksPerExpertBlock(panels, std::ssize(blocks), pool.threads());
    pool.Run(std::ssize(blocks) * parts, [&](int64_t task, int thread) {
      const ExpertBlock& block = blocks[task / parts];
      const ConstView weights =
          b.Rows(Range{block.expert, block.expert + 1}.Scaled(panels));
      const View results = out.Rows(block.places);
      const Product product(a.size(1), weights, results,
                            scratch + thread * bytes_per_thread);
      const Range tiles = {0, product.tiles()};
      for (int64_t tile = 0; tile < tiles.end; ++tile) {
        product.PackTile(tile, [&](int64_t row) {
          return a.data<float>(RowAtPlace(rows, block.places.begin + row));
        });
      }
      product.MultiplyBlock(tiles, EvenPart(panels, parts, task % parts));
    });
    return absl::OkStatus();
  }
};

template <>
class Operator<ExpertGemm, DeviceType::kCpu, kTunedSlot> final
    : public ThreadedExpertGemm<true> {};

template <>
class Operator<ExpertGemm, DeviceType::kCpu, kUnroundedSlot> final
    : public ThreadedExpertGemm<false> {};

LOCKSTEP_REGISTER_OPERATOR(ExpertGemm, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(ExpertGemm, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(ExpertGemm, kCpu, kUnroundedSlot);

}  // namespace lockstep::ops
