#include <string_view>
#include <tuple>

#include "ops/base/activation.h"
#include "ops/base/add_bias.h"
#include "ops/base/add_norm.h"
#include "ops/base/adjust_logits.h"
#include "ops/base/average_pool.h"
#include "ops/base/causal_convolution.h"
#include "ops/base/cut_patches.h"
#include "ops/base/delta_gates.h"
#include "ops/base/embedding.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"
#include "ops/base/recurrence.h"
#include "ops/base/rope_angles.h"
#include "ops/base/sample.h"
#include "ops/base/score_tokens.h"
#include "ops/base/select_rows.h"
#include "ops/check/quick_check.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using testing::FailsWith;

constexpr int kPlantedSlot = 9;

// What the planted slot does to the results of the operator named `victim`.
struct Fault {
  std::string_view victim;
  void (*spoil)(const View& out) = nullptr;
} fault;

// These take an operator's last argument.
View ResultIn(const View& out) { return out; }
View ResultIn(const ScoreRows& out) { return out.logprobs; }

template <typename Op, typename... Arguments>
class Spoiling : public Op {
  absl::Status Run(const Handle& handle,
                   const Arguments&... arguments) override {
    RETURN_IF_ERROR(Op::Call(handle, {}, arguments...));
    if (fault.victim == Op::kName) {
      fault.spoil(
          ResultIn(std::get<sizeof...(Arguments) - 1>(std::tie(arguments...))));
    }
    return absl::OkStatus();
  }
};

template <typename Op, typename... Arguments>
Spoiling<Op, Arguments...>* SpoilingFor(OperatorBase<Op, Arguments...>* op);

}  // namespace

template <typename Op>
class Operator<Op, DeviceType::kCpu, kPlantedSlot> final
    : public std::remove_pointer_t<decltype(SpoilingFor(std::declval<Op*>()))> {
};

namespace {

template <typename Op>
absl::Status CheckWithFault(void (*spoil)(const View& out)) {
  Op::template Register<DeviceType::kCpu, kPlantedSlot>();
  fault = {Op::kName, spoil};
  return QuickCheck(*FindDevice("cpu").value(), {kPlantedSlot});
}

void FlipAnExponentBit(const View& out) {
  out.bytes()[SizeOf(out.dtype()) - 1] ^= std::byte{0x40};
}

template <typename... Op>
void ExpectEachIsNamed() {
  const auto expect = [](std::string_view name, const absl::Status& status) {
    EXPECT_THAT(status, FailsWith(absl::StatusCode::kInternal, name));
  };
  (expect(Op::kName, CheckWithFault<Op>(FlipAnExponentBit)), ...);
}

TEST(QuickCheckTest, NamesAnyKernelThatGetsOneValueWrong) {
  ExpectEachIsNamed<Activation, AddBias, AddNorm, AdjustLogits, Embedding,
                    FeedTokens, Gemm, Norm, PackWeights, PagedAttention,
                    PrepareAttention, RopeAngles, Sample, ScoreTokens,
                    SelectRows>();
  ExpectEachIsNamed<CausalConvolution, DeltaGates, Recurrence>();
  ExpectEachIsNamed<AveragePool, CutPatches>();
}

TEST(QuickCheckTest, RefusesNan) {
  EXPECT_THAT(CheckWithFault<AddBias>(
                  [](const View& out) { *out.data<float>(2, 7) = NAN; }),
              FailsWith(absl::StatusCode::kInternal, "is nan"));
}

TEST(QuickCheckTest, RefusesALastBitThatDependsOnTheBatch) {
  EXPECT_THAT(CheckWithFault<Gemm>([](const View& out) {
                if (out.size(0) == 1) *out.data<int32_t>() ^= 1;
              }),
              FailsWith(absl::StatusCode::kInternal, "other bits alone"));
}

TEST(QuickCheckTest, AllowsALastBitThatDiffersFromTheReference) {
  EXPECT_OK(CheckWithFault<Activation>(
      [](const View& out) { *out.data<int32_t>() ^= 1; }));
}

using SoundDeviceTest = DeviceTest;

TEST_P(SoundDeviceTest, PassesTheQuickCheck) {
  EXPECT_OK(QuickCheck(device()));
}

LOCKSTEP_TEST_ON(SoundDeviceTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
