#include "ops/base/adjust_logits.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "ops/logit_adjustments.h"
#include "ops/native/cpu/runtime.h"

namespace lockstep::ops {
namespace {

// The entries of `table` that `row` has.
template <typename T>
std::span<const T> SpanOf(const ConstView& table, const ConstView& spans,
                          int64_t row) {
  const int32_t* const span = spans.data<int32_t>(row);
  return {table.data<T>(span[0]), table.data<T>(span[1])};
}

void CopyWithBiases(const ConstView& logits, const BiasRows& bias, int64_t row,
                    float* out) {
  std::copy_n(logits.data<float>(row), logits.size(1), out);
  const auto tokens = SpanOf<int32_t>(bias.tokens, bias.spans, row);
  const auto biases = SpanOf<float>(bias.biases, bias.spans, row);
  for (size_t i = 0; i < tokens.size(); ++i) {
    out[tokens[i]] = Biased(out[tokens[i]], biases[i]);
  }
}

}  // namespace

template <>
class Operator<AdjustLogits, DeviceType::kCpu, kReferenceSlot> final
    : public AdjustLogits {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const BiasRows& bias, const PenaltyRows& penalty,
                   const View& out) override {
    for (int64_t row = 0; row < logits.size(0); ++row) {
      float* const adjusted = out.data<float>(row);
      CopyWithBiases(logits, bias, row, adjusted);
      const auto tokens = SpanOf<int32_t>(penalty.tokens, penalty.spans, row);
      std::vector<int32_t> counts(logits.size(1));
      for (const int32_t token : tokens) ++counts[token];
      for (int64_t token = 0; token < logits.size(1); ++token) {
        adjusted[token] = Penalized(adjusted[token], counts[token],
                                    penalty.penalties.data<float>(row));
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
                   const View& out) override {
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    const int64_t vocabulary = logits.size(1);
    ASSIGN_OR_RETURN(
        int32_t* const scratch,
        cpu::Reserve<int32_t>(handle, pool.threads() * vocabulary));
    pool.Run(logits.size(0), [&](int64_t row, int thread) {
      float* const adjusted = out.data<float>(row);
      CopyWithBiases(logits, bias, row, adjusted);
      // Only the counts of tokens that occur are ever cleared or read.
      const auto tokens = SpanOf<int32_t>(penalty.tokens, penalty.spans, row);
      int32_t* const counts = scratch + thread * vocabulary;
      for (const int32_t token : tokens) counts[token] = 0;
      for (const int32_t token : tokens) ++counts[token];
      for (const int32_t token : tokens) {
        adjusted[token] =
            Penalized(adjusted[token], std::exchange(counts[token], 0),
                      penalty.penalties.data<float>(row));
      }
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(AdjustLogits, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(AdjustLogits, kCpu, kTunedSlot);

}  // namespace lockstep::ops
