// Checks of the kernels that carry a state from step to step.

#include <utility>

#include "ops/base/causal_convolution.h"
#include "ops/base/delta_gates.h"
#include "ops/base/recurrence.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

// Has `step` take a sequence at once, and then its last token from a snapshot.
void TryWholeAndResumed(
    Trial& trial, int32_t tokens, int64_t width,
    const std::function<void(const StateBatch&, const View& out)>& step) {
  const auto batch = [&](int32_t begin, int32_t end, int32_t source) {
    return StateBatch{trial.Of<int32_t>({begin, end}),
                      trial.Of<int32_t>({source}),
                      trial.Of<int32_t>({source + 1})};
  };
  const View whole = trial.Blank({tokens, width});
  const View resumed = trial.Blank({tokens, width});
  step(batch(0, tokens, StateBatch::kZeroState), whole);
  step(batch(0, tokens - 1, StateBatch::kZeroState), resumed);
  step(batch(tokens - 1, tokens, 0), resumed);
  trial.Keep(whole);
  trial.RequireSameBits(resumed, whole,
                        "a token has other bits in decode than in prefill");
}

void TryConvolution(Trial& trial, int32_t tokens, int64_t channels) {
  constexpr int64_t kTaps = 4;
  const View x = trial.Random({tokens, channels});
  const View filters = trial.Random({channels * kTaps});
  const View states = trial.Blank({2, kTaps - 1, channels});
  TryWholeAndResumed(
      trial, tokens, channels, [&](const StateBatch& batch, const View& out) {
        trial.Run<CausalConvolution>(x, filters, batch, states, out);
      });
}

void TryDeltaGates(Trial& trial) {
  const View decays = trial.Random({3, 4}, DType::kF32, 8);
  const View rates = trial.Random({3, 4}, DType::kF32, 8);
  trial.Run<DeltaGates>(trial.Of<float>({0.01F, 0.3F, 1, 16}),
                        trial.Random({4}), decays, rates);
  trial.Keep(decays);
  trial.Keep(rates);
}

void TryRecurrence(Trial& trial, int32_t tokens, int64_t key_dim,
                   int64_t value_dim, bool delta_rule) {
  const View values = trial.Random({tokens, 2, value_dim});
  const RecurrenceInputs inputs = {
      .queries = trial.Random({tokens, 1, key_dim}),
      .keys = trial.Random({tokens, 1, key_dim}, DType::kF32, 0.25F),
      .key_head_of = trial.Of<int32_t>({0, 0}),
      .decays = delta_rule ? trial.Random({tokens, 2})
                           : trial.Of<float>({0.5F, 0.99F}),
      .rates = delta_rule ? trial.Random({tokens, 2}) : View(),
      .scale = 0.7F};
  const View states = trial.Blank(
      RecurrentStateGeometry(2, 2, key_dim, value_dim, trial.device()));
  TryWholeAndResumed(trial, tokens, 2 * value_dim,
                     [&](const StateBatch& batch, const View& out) {
                       trial.Run<Recurrence>(values, inputs, batch, states,
                                             out.SplitHeads(value_dim));
                     });
}

}  // namespace

std::vector<KernelCheck> RecurrentChecks() {
  std::vector<KernelCheck> checks;
  const auto add = [&](std::string_view kernel, std::string variant, bool quick,
                       std::function<void(Trial&)> run) {
    checks.push_back({.kernel = kernel,
                      .variant = std::move(variant),
                      .quick = quick,
                      .run = std::move(run)});
  };
  add(CausalConvolution::kName, "5 tokens", true,
      [](Trial& t) { TryConvolution(t, 5, 20); });
  add(CausalConvolution::kName, "300 tokens", false,
      [](Trial& t) { TryConvolution(t, 300, 131); });
  add(DeltaGates::kName, "4 heads", true, TryDeltaGates);
  add(Recurrence::kName, "delta rule, keys of 128", true,
      [](Trial& t) { TryRecurrence(t, 3, 128, 4, true); });
  for (const int64_t key_dim : {20, 128, 256}) {
    for (const bool delta_rule : {true, false}) {
      add(Recurrence::kName,
          absl::StrFormat("%s, 18 tokens, keys of %d",
                          delta_rule ? "delta rule" : "fixed decay", key_dim),
          false,
          [=](Trial& t) { TryRecurrence(t, 18, key_dim, 37, delta_rule); });
    }
  }
  return checks;
}

}  // namespace lockstep::ops
