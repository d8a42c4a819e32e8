// The operators over the patches of an image.

#include <cstdint>
#include <random>
#include <vector>

#include "ops/base/average_pool.h"
#include "ops/base/cut_patches.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

class PatchesTest : public DeviceTest {};

TEST_P(PatchesTest, EachPixelGoesToItsPlaceInItsPatch) {
  constexpr int64_t kHeight = 31;
  constexpr int64_t kWidth = 45;
  const std::vector<float> scales = {0.01F, -0.02F, 0.5F};
  const std::vector<float> offsets = {-1, 2, 0.25F};
  // The highest byte is noise too, which must not show.
  std::vector<int32_t> words(kHeight * kWidth);
  std::mt19937 random(1);
  for (int32_t& word : words) word = static_cast<int32_t>(random());
  const auto* const bytes = reinterpret_cast<const uint8_t*>(words.data());
  const View pixels = Put(HostTensor::Of(words, {kHeight, kWidth}));

  for (const int32_t side : {1, 5, 14, 31}) {
    SCOPED_TRACE(side);
    const int64_t across = kWidth / side;
    const int64_t down = kHeight / side;
    const int64_t values = int64_t{3} * side * side;
    HostTensor expected({down * across, values});
    for (int64_t i = 0; i < kHeight * kWidth * 3; ++i) {
      const int64_t channel = i % 3;
      const int64_t x = i / 3 % kWidth;
      const int64_t y = i / 3 / kWidth;
      if (x >= across * side || y >= down * side) continue;
      const uint8_t level = bytes[i / 3 * 4 + channel];
      *expected.view().data<float>(
          y / side * across + x / side,
          (channel * side + y % side) * side + x % side) =
          static_cast<float>(level) * scales[channel] + offsets[channel];
    }
    const View out =
        Fresh({down * across, values + 3}).Columns({1, values + 1});
    ASSERT_OK(CutPatches::Call(handle(), config(), pixels, side,
                               Put(HostTensor::Of(scales)),
                               Put(HostTensor::Of(offsets)), out));
    EXPECT_TRUE(Near(Get(out).view(), expected.view(), 1e-6F));
  }
}

TEST_P(PatchesTest, EachCellCountsTowardsTheMeanOfItsSquare) {
  constexpr int32_t kAcross = 7;
  constexpr int64_t kDown = 9;
  constexpr int64_t kWidth = 37;
  HostTensor x = HostTensor::Random({kDown * kAcross, kWidth}, 1);
  for (const int32_t side : {1, 2, 3, 7}) {
    SCOPED_TRACE(side);
    const int64_t across = kAcross / side;
    const int64_t squares = kDown / side * across;
    HostTensor expected =
        HostTensor::Of(std::vector<float>(squares * kWidth), {squares, kWidth});
    for (int64_t cell = 0; cell < kDown * kAcross; ++cell) {
      const int64_t right = cell % kAcross / side;
      const int64_t square = cell / kAcross / side * across + right;
      if (right >= across || square >= squares) continue;
      for (int64_t i = 0; i < kWidth; ++i) {
        *expected.view().data<float>(square, i) +=
            *x.view().data<float>(cell, i) / static_cast<float>(side * side);
      }
    }
    const View out = Fresh({squares, kWidth});
    ASSERT_OK(
        AveragePool::Call(handle(), config(), Put(x), kAcross, side, out));
    EXPECT_TRUE(Near(Get(out).view(), expected.view(), 1e-6F));
  }
}

TEST_P(PatchesTest, SizesThatDoNotFitAreRefused) {
  const View pixels = Fresh({DType::kI32, {4, 4}});
  const View three = Fresh({3});
  for (const int32_t side : {0, 3}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CutPatches::Call(
        handle(), config(), pixels, side, three, three, Fresh({4, 12}))));
    EXPECT_TRUE(absl::IsInvalidArgument(AveragePool::Call(
        handle(), config(), Fresh({16, 5}), 4, side, Fresh({4, 5}))));
  }
}

LOCKSTEP_TEST_ON(PatchesTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
