#include "ops/base/pack_weights.h"
#include "ops/native/cpu/simd/kernels.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops::cpu {
namespace {

// Replicas trade streams if their `isa` is the same. The portable kernels
// cannot saturate, so they show that no others do.
TEST(KernelChoiceTest, DotProductInstructionsChangeNoBit) {
  constexpr int kRows = 6;
  constexpr int kOutputs = 200;
  constexpr int kGroups = 5;
  HostTensor a = HostTensor::Random({kRows, kGroups * kGroupInputs}, 2);
  HostTensor weights = HostTensor::Random({kOutputs, a.view().size(1)}, 1);
  const auto multiply = [&](const KernelTable& kernels, const ConstView& b) {
    std::vector<ActivationGroup> groups(size_t{kRows} * kGroups);
    for (int row = 0; row < kRows; ++row) {
      kernels.quantize_activations(a.view().data<float>(row), a.view().size(1),
                                   b.dtype(), &groups[row], kRows);
    }
    HostTensor out({kRows, kOutputs});
    kernels.multiply_quantized(
        b.dtype(), {kRows, kOutputs, kGroups, groups.data(), kRows, b.bytes(),
                    out.view().data<float>(), kOutputs});
    return out;
  };
  for (const DType dtype : {DType::kInt8, DType::kInt4}) {
    HostTensor b(
        PackedGeometry(dtype, kOutputs, a.view().size(1), DeviceType::kCpu));
    ASSERT_OK(PackWeights::Call(weights.view(), b.view()));
    for (const auto& [name, one] : RunnableKernels()) {
      for (const auto& [other_name, other] : RunnableKernels()) {
        EXPECT_TRUE(Near(multiply(one, b.view()).view(),
                         multiply(other, b.view()).view(),
                         one.isa == other.isa ? 0 : 1e-4F))
            << name << " and " << other_name << ", " << Name(dtype);
      }
    }
  }
}

}  // namespace
}  // namespace lockstep::ops::cpu
