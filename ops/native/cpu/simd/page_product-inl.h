// Attention's two products, each over the pages of a whole split.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_PAGE_PRODUCT_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PAGE_PRODUCT_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PAGE_PRODUCT_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_PAGE_PRODUCT_INL_H_
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ops/native/cpu/simd/attention.h"
#include "ops/native/cpu/simd/kv_pages-inl.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

inline constexpr int kQueryRows = kIsa == "avx512" ? kMaxQueryRows : 6;

// c (+)= a * b, where b is made of the blocks of some pages. For keys, a panel
// of c is a page and the depth counts dimensions. For values, a panel is 32
// dimensions and the depth counts tokens. Each element of c is one chain of
// multiply-adds in the order of the depth.
struct PageProduct {
  static constexpr int kMostPanels = kSplitPages;
  static constexpr int kLineStrips = kHalfPanel / kLanes;
  // How many strips of sums stay in registers: 24 of 32, or 12 of 16.
  static constexpr int kSums = kIsa == "avx512" || kIsa == "neon" ? 12 : 6;

  // Few rows leave registers free for several panels. That hides the latency of
  // the multiply-adds, and memory is faster in several streams than in one.
  static constexpr int PanelsFor(int rows) {
    return std::clamp(kSums / (rows * kLineStrips), 1, kMostPanels);
  }

  template <typename T>
  const T* Block(int64_t panel, int64_t block) const {
    return reinterpret_cast<const T*>(pages[of_keys ? panel : block]) +
           (of_keys ? block : panel) * kBlockElements;
  }

  int rows;
  Range panels;
  Range depth;
  const float* a;  // At QueryOffset().
  const std::byte* const* pages;
  bool of_keys;
  float* c;
  int64_t c_row_stride;
  int64_t c_panel_stride;
  bool accumulate;  // Whether the chains continue from `c` or start at 0.
};

// The blocks to prefetch, one for each that is multiplied.
class BlocksAhead {
 public:
  void Add(const std::byte* block) {
    if (count_ < kMost) blocks_[count_++] = block;
  }
  const std::byte* TakeOr(const void* otherwise) {
    return taken_ < count_ ? blocks_[taken_++]
                           : static_cast<const std::byte*>(otherwise);
  }

 private:
  // A split of heads of 256. Wider ones are not prefetched in full.
  static constexpr int kMost = 2 * kSplitPages * BlocksInPart(256);

  std::array<const std::byte*, kMost> blocks_;
  int count_ = 0;
  int taken_ = 0;
};

// Computes kStrips strips of each of kPanels panels, from column `first` on.
// Every loop but those over the depth must unroll, or the sums leave the
// registers.
template <typename T, int kRows, int kPanels, int kStrips>
HWY_INLINE void MultiplyPageStrips(const PageProduct& product,
                                   int64_t first_panel, int64_t first,
                                   BlocksAhead& blocks_ahead) {
  constexpr int kColumns = kPanels * kStrips;
  Strip sums[kRows * kColumns];  // NOLINT(*-avoid-c-arrays)
  float* const c = product.c + first_panel * product.c_panel_stride;
  const auto c_line = [c, row_stride = product.c_row_stride,
                       panel_stride = product.c_panel_stride](int i) {
    return c + i / kColumns * row_stride +
           i % kColumns / kStrips * panel_stride;
  };
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kColumns; ++i) {
    sums[i] = product.accumulate
                  ? LoadStrip(c_line(i), first + i % kStrips * kLanes)
                  : Strip{hn::Zero(kFloats), hn::Zero(kFloats)};
  }

  const auto [begin, end] = product.depth;
  for (int64_t block = begin / kPanelWidth; block * kPanelWidth < end;
       ++block) {
    std::array<const T*, kPanels> lines;
    std::array<const T*, kPanels> ahead;
#pragma GCC unroll 4
    for (int panel = 0; panel < kPanels; ++panel) {
      lines[panel] = product.Block<T>(first_panel + panel, block);
      ahead[panel] =
          reinterpret_cast<const T*>(blocks_ahead.TakeOr(lines[panel]));
    }
    const Range steps = Intersect(product.depth.Shifted(-block * kPanelWidth),
                                  {0, kPanelWidth});
    const float* a = product.a + block * kQueryBlock + steps.begin;
    for (int64_t line = steps.begin * kPanelWidth;
         line < steps.end * kPanelWidth; line += kPanelWidth, ++a) {
#pragma GCC unroll 16
      for (int column = 0; column < kColumns; ++column) {
        const int panel = column / kStrips;
        if (column % kStrips == 0) {
          __builtin_prefetch(ahead[panel] + line);
          // An f32 line is two cache lines.
          if (sizeof(T) == 4) {
            __builtin_prefetch(ahead[panel] + line + kHalfPanel);
          }
        }
        const Strip strip =
            LoadStrip(lines[panel] + line, first + column % kStrips * kLanes);
#pragma GCC unroll 16
        for (int row = 0; row < kRows; ++row) {
          Strip& sum = sums[row * kColumns + column];
          sum = MulAddStrip(Splat(a[row * kPanelWidth]), strip, sum);
        }
      }
    }
  }

#pragma GCC unroll 16
  for (int i = 0; i < kRows * kColumns; ++i) {
    StoreStrip(sums[i], first + i % kStrips * kLanes, c_line(i));
  }
}

template <typename T, int kRows, int kPanels>
void MultiplyPagePanels(const PageProduct& product, int64_t first_panel,
                        BlocksAhead& ahead) {
  constexpr int kStrips = std::min<int>(
      PageProduct::kLineStrips,
      std::bit_floor<unsigned>(PageProduct::kSums / (kRows * kPanels)));
  for (int64_t first = 0; first < kHalfPanel; first += kStrips * kLanes) {
    MultiplyPageStrips<T, kRows, kPanels, kStrips>(product, first_panel, first,
                                                   ahead);
  }
}

// Entry (rows - 1) * kMostPanels + panels - 1 is the kernel for that shape.
template <typename T, int... kIndex>
constexpr auto PageKernels(std::integer_sequence<int, kIndex...> /*unused*/) {
  constexpr int kMost = PageProduct::kMostPanels;
  return std::array{&MultiplyPagePanels<T, kIndex / kMost + 1,
                                        std::min(kIndex % kMost + 1,
                                                 PageProduct::PanelsFor(
                                                     kIndex / kMost + 1))>...};
}

template <typename T>
HWY_INLINE void MultiplyPages(const PageProduct& product, BlocksAhead& ahead) {
  constexpr int kMost = PageProduct::kMostPanels;
  static constexpr auto kKernels =
      PageKernels<T>(std::make_integer_sequence<int, kQueryRows * kMost>());
  const int64_t at_once = PageProduct::PanelsFor(product.rows);
  const auto [begin, end] = product.panels;
  for (int64_t panel = begin; panel < end; panel += at_once) {
    kKernels[(product.rows - 1) * kMost + std::min(at_once, end - panel) - 1](
        product, panel, ahead);
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_PAGE_PRODUCT_INL_H_
