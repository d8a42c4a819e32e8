#include "ops/base/adjust_logits.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "ops/logit_adjustments.h"
#include "ops/native/cpu/cpu_stream.h"

namespace lockstep::ops {
namespace {

// The tokens that one row is penalized for.
class PenalizedTokens {
 public:
  PenalizedTokens(const PenaltyRows& rows, int64_t row)
      : rows_(rows), row_(row) {}

  // Calls `visit` once for each occurrence.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    const int32_t* const span = rows_.spans.data<int32_t>(row_);
    const int32_t* const sequence = rows_.sequences.data<int32_t>(row_);
    for (int32_t position = span[0]; position < span[1]; ++position) {
      const int32_t page =
          *rows_.page_table.data<int32_t>(*sequence, position / kPageTokens);
      visit(*rows_.history.data<int32_t>(page, position % kPageTokens));
    }
  }

  void Penalize(float& logit, int32_t occurrences) const {
    if (occurrences == 0) return;
    logit = Penalized(logit, occurrences, rows_.penalties.data<float>(row_));
  }

 private:
  const PenaltyRows& rows_;
  const int64_t row_;
};

// Writes a row of `out` with all but the penalties. Returns whether they apply.
bool ForceOrBias(const ConstView& logits, const BiasRows& bias,
                 const ConstView& forced, const View& out, int64_t row) {
  const std::span adjusted(out.data<float>(row), out.size(1));
  if (const int32_t token = *forced.data<int32_t>(row);
      token != AdjustLogits::kNotForced) {
    std::ranges::fill(adjusted, kBannedLogit);
    adjusted[token] = 0;
    return false;
  }
  std::copy_n(logits.data<float>(row), adjusted.size(), adjusted.begin());
  const int32_t* const starts = bias.starts.data<int32_t>(row);
  for (int32_t entry = starts[0]; entry < starts[1]; ++entry) {
    float& logit = adjusted[*bias.tokens.data<int32_t>(entry)];
    logit = Biased(logit, *bias.biases.data<float>(entry));
  }
  return true;
}

}  // namespace

template <>
class Operator<AdjustLogits, DeviceType::kCpu, kReferenceSlot> final
    : public AdjustLogits {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const BiasRows& bias, const PenaltyRows& penalty,
                   const ConstView& forced, const View& out) override {
    for (int64_t row = 0; row < logits.size(0); ++row) {
      if (!ForceOrBias(logits, bias, forced, out, row)) continue;
      const PenalizedTokens tokens(penalty, row);
      std::vector<int32_t> counts(logits.size(1));
      tokens.ForEach([&](int32_t token) { ++counts[token]; });
      for (int64_t token = 0; token < logits.size(1); ++token) {
        tokens.Penalize(*out.data<float>(row, token), counts[token]);
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<AdjustLogits, DeviceType::kCpu, kTunedSlot> final
    : public AdjustLogits {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const BiasRows& bias, const PenaltyRows& penalty,
                   const ConstView& forced, const View& out) override {
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    const int64_t vocabulary = logits.size(1);
    ASSIGN_OR_RETURN(
        int32_t* const scratch,
        cpu::Reserve<int32_t>(handle, pool.threads() * vocabulary));
    pool.Run(logits.size(0), [&](int64_t row, int thread) {
      if (!ForceOrBias(logits, bias, forced, out, row)) return;
      const PenalizedTokens tokens(penalty, row);
      float* const adjusted = out.data<float>(row);
      // Only the counts of tokens that occur are ever cleared or read.
      int32_t* const counts = scratch + thread * vocabulary;
      tokens.ForEach([&](int32_t token) { counts[token] = 0; });
      tokens.ForEach([&](int32_t token) { ++counts[token]; });
      tokens.ForEach([&](int32_t token) {
        tokens.Penalize(adjusted[token], std::exchange(counts[token], 0));
      });
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(AdjustLogits, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(AdjustLogits, kCpu, kTunedSlot);

}  // namespace lockstep::ops
