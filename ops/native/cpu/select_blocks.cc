#include "ops/base/select_blocks.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "ops/native/cpu/query_place.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// The arguments of one call.
struct Selection {
  int64_t kv_heads() const { return pooled.size(1); }
  int64_t group() const { return queries.size(1) / kv_heads(); }

  const ConstView& queries;
  const ConstView& pooled;
  const PagedBatch& batch;
  const BlockSparsity& sparsity;
  float scale;
  const SelectedPages& out;
};

// The selection for one row and one KV head.
class BlockChoice {
 public:
  // `index` counts them row by row.
  BlockChoice(const Selection& call, int64_t index)
      : call_(call),
        sparsity_(call.sparsity),
        row_(index / call.kv_heads()),
        kv_head_(index % call.kv_heads()),
        place_(call.batch, row_) {}

  bool drops() const { return sparsity_.Drops(place_.length); }
  int Count(const KeyWindows& windows) const {
    return windows.CountIn(place_.length);
  }

  double Logit(int64_t head, const KeyWindows& windows, int window) const {
    const float* const key =
        place_.PooledKey(call_.pooled, windows, window, kv_head_);
    double sum = 0;
    for (int64_t dim = 0; dim < call_.queries.size(2); ++dim) {
      sum += double{key[dim]} * Query(head)[dim];
    }
    return sum * call_.scale;
  }

  cpu::WindowScoring Scoring(float* scratch) const {
    return {.queries = Query(0),
            .head_stride = call_.queries.stride(1),
            .heads = call_.group(),
            .head_dim = call_.queries.size(2),
            .scale = call_.scale,
            .pooled = call_.pooled.data<float>(0, kv_head_),
            .page_stride = call_.pooled.stride(0),
            .pages = place_.pages,
            .scratch = scratch};
  }

  // `priorities` has room for every block. Both are used only if drops().
  void Write(const float* scores, uint64_t* priorities) const {
    const int64_t entry = kv_head_ * call_.queries.size(0) + row_;
    int32_t* const pages = call_.out.page_table.data<int32_t>(entry);
    const int kept = sparsity_.KeptTokens(place_.length);
    const int64_t page_count = DivideRoundingUp(kept, kPageTokens);
    *call_.out.lengths.data<int32_t>(entry) = std::max(kept, 1);
    if (!drops()) {
      pages[0] = 0;
      std::copy_n(place_.pages, page_count, pages);
      return;
    }
    const std::span<const uint64_t> blocks = BestBlocks(scores, priorities);
    const int64_t per_block = sparsity_.pages_per_block();
    for (int64_t i = 0; i < page_count; ++i) {
      const auto block = static_cast<int64_t>(blocks[i / per_block]);
      pages[i] = place_.pages[block * per_block + i % per_block];
    }
  }

 private:
  const float* Query(int64_t head) const {
    return call_.queries.data<float>(row_, kv_head_ * call_.group() + head);
  }

  // In rising order.
  std::span<const uint64_t> BestBlocks(const float* scores,
                                       uint64_t* priorities) const {
    const int count = sparsity_.BlocksIn(place_.length);
    for (int block = 0; block < count; ++block) {
      priorities[block] = sparsity_.Priority(scores, block, place_.length);
    }
    std::nth_element(priorities, priorities + sparsity_.kept_blocks,
                     priorities + count, std::greater());
    const std::span best(priorities, sparsity_.kept_blocks);
    for (uint64_t& block : best) block = BlockSparsity::BlockOf(block);
    std::ranges::sort(best);
    return best;
  }

  const Selection& call_;
  const BlockSparsity& sparsity_;
  int64_t row_;
  int64_t kv_head_;
  cpu::QueryPlace place_;
};

std::vector<float> ScoreWindowsPlainly(const Selection& call,
                                       const BlockChoice& choice) {
  constexpr double kMost = BlockSparsity::kMostExponent;
  const KeyWindows fine = call.sparsity.fine();
  const KeyWindows coarse = call.sparsity.coarse();
  std::vector<float> scores(choice.Count(fine));
  if (!choice.drops() || choice.Count(coarse) == 0) return scores;
  for (int64_t head = 0; head < call.group(); ++head) {
    std::vector<double> logits(choice.Count(coarse));
    for (int window = 0; window < std::ssize(logits); ++window) {
      logits[window] = choice.Logit(head, coarse, window);
    }
    const double max = std::ranges::max(logits);
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit - max);
    for (int window = 0; window < std::ssize(scores); ++window) {
      const double exponent =
          choice.Logit(head, fine, window) - max - std::log(sum);
      if (std::isnan(exponent)) continue;
      scores[window] +=
          static_cast<float>(std::exp(std::clamp(exponent, -kMost, kMost)));
    }
  }
  return scores;
}

// Runs the tuned kernels on some choices at a time.
class BlockChooser {
 public:
  BlockChooser(const Selection& call, cpu::ThreadPool& pool)
      : call_(call),
        pool_(pool),
        longest_(call.batch.page_table.size(1) * kPageTokens),
        plan_(call.sparsity, call.queries.size(0), call.queries.size(1),
              call.kv_heads(), longest_),
        // For priorities or for queries, in whole cache lines.
        thread_floats_(std::max(
            RoundUp(2 * DivideRoundingUp(longest_, call.sparsity.block_size),
                    cpu::WindowScoring::kMostLanes),
            cpu::WindowScoring::kMostLanes * call.queries.size(2))) {}

  absl::Status Run(const Handle& handle) {
    ASSIGN_OR_RETURN(
        scratch_, cpu::Reserve<float>(handle, pool_.threads() * thread_floats_ +
                                                  plan_.floats()));
    const int64_t rows = call_.queries.size(0);
    for (int64_t row = 0; row < rows; row += plan_.rows_at_once) {
      choices_ = Range{row, std::min(row + plan_.rows_at_once, rows)}.Scaled(
          call_.kv_heads());
      if (AnyDrops()) Score();
      pool_.Run(choices_.size(), [&](int64_t i, int thread) {
        Choice(i).Write(Scores(i), reinterpret_cast<uint64_t*>(Own(thread)));
      });
    }
    return absl::OkStatus();
  }

 private:
  BlockChoice Choice(int64_t i) const { return {call_, choices_.begin + i}; }
  float* Own(int thread) const { return scratch_ + thread * thread_floats_; }
  float* LogSums(int64_t i) const {
    return Own(pool_.threads()) + i * (call_.group() + plan_.windows);
  }
  float* Scores(int64_t i) const { return LogSums(i) + call_.group(); }

  bool AnyDrops() const {
    for (int64_t i = 0; i < choices_.size(); i += call_.kv_heads()) {
      if (Choice(i).drops()) return true;
    }
    return false;
  }

  void Score() const {
    const KeyWindows fine = call_.sparsity.fine();
    const KeyWindows coarse = call_.sparsity.coarse();
    pool_.Run(choices_.size(), [&](int64_t i, int thread) {
      const BlockChoice choice = Choice(i);
      if (!choice.drops()) return;
      if (choice.Count(coarse) == 0) {
        std::fill_n(LogSums(i), call_.group(),
                    std::numeric_limits<float>::quiet_NaN());
        return;
      }
      kernels_.log_sum_windows(choice.Scoring(Own(thread)), coarse,
                               choice.Count(coarse), LogSums(i));
    });
    // When few streams decode, threads share the windows of each.
    const int64_t parts = DivideRoundingUp(pool_.threads(), choices_.size());
    pool_.Run(choices_.size() * parts, [&](int64_t task, int thread) {
      const int64_t i = task / parts;
      const BlockChoice choice = Choice(i);
      if (!choice.drops()) return;
      kernels_.score_windows(choice.Scoring(Own(thread)), fine,
                             EvenPart(choice.Count(fine), parts, task % parts),
                             LogSums(i), Scores(i));
    });
  }

  const cpu::KernelTable& kernels_ = cpu::Kernels();
  const Selection& call_;
  cpu::ThreadPool& pool_;
  int64_t longest_;
  SelectBlocks::Scratch plan_;
  int64_t thread_floats_;
  float* scratch_ = nullptr;
  Range choices_;
};

}  // namespace

template <>
class Operator<SelectBlocks, DeviceType::kCpu, kReferenceSlot> final
    : public SelectBlocks {
  absl::Status Run(const Handle& /*handle*/, const ConstView& queries,
                   const ConstView& pooled, const PagedBatch& batch,
                   const BlockSparsity& sparsity, const float& scale,
                   const SelectedPages& out) override {
    const Selection call = {queries, pooled, batch, sparsity, scale, out};
    std::vector<uint64_t> priorities(batch.page_table.size(1));
    for (int64_t index = 0; index < out.lengths.size(0); ++index) {
      const BlockChoice choice(call, index);
      choice.Write(ScoreWindowsPlainly(call, choice).data(), priorities.data());
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<SelectBlocks, DeviceType::kCpu, kTunedSlot> final
    : public SelectBlocks {
  absl::Status Run(const Handle& handle, const ConstView& queries,
                   const ConstView& pooled, const PagedBatch& batch,
                   const BlockSparsity& sparsity, const float& scale,
                   const SelectedPages& out) override {
    const Selection call = {queries, pooled, batch, sparsity, scale, out};
    return BlockChooser(call, cpu::PoolOf(handle)).Run(handle);
  }
};

LOCKSTEP_REGISTER_OPERATOR(SelectBlocks, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(SelectBlocks, kCpu, kTunedSlot);

}  // namespace lockstep::ops
