#include "ops/base/pack_weights.h"

#include <algorithm>
#include <array>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/quantized_blocks.h"

namespace lockstep::ops {
namespace {

// The functions below make one `panel` of at most kPanelWidth `rows`.

void PackPanelPlainly(const ConstView& rows, const View& panel) {
  VisitFloatType(rows.dtype(), [&]<typename T>(T) {
    for (int64_t output = 0; output < kPanelWidth; ++output) {
      for (int64_t input = 0; input < rows.size(1); ++input) {
        *cpu::PackedWeight<T>(panel, output, input) =
            output < rows.size(0) ? *rows.data<T>(output, input) : T{};
      }
    }
  });
}

void PackPanel(const ConstView& rows, const View& panel) {
  // The kernel gathers aligned words at 32-bit offsets.
  if (rows.size(0) < kPanelWidth || rows.size(1) % 2 != 0 ||
      rows.stride(0) % 2 != 0 || rows.stride(0) >= (int64_t{1} << 24)) {
    PackPanelPlainly(rows, panel);
    return;
  }
  cpu::Kernels().pack_panel(rows.dtype(), rows.bytes(), rows.stride(0),
                            rows.size(1), panel.bytes());
}

cpu::GroupOfFloats PaddedGroup(const ConstView& rows, int64_t output,
                               int64_t group) {
  cpu::GroupOfFloats weights = {};
  const int64_t first = group * kGroupInputs;
  const int64_t count =
      output < rows.size(0) ? std::min(kGroupInputs, rows.size(1) - first) : 0;
  VisitFloatType(rows.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      weights[i] = ToFloat(*rows.data<T>(output, first + i));
    }
  });
  return weights;
}

void QuantizePanelPlainly(const ConstView& rows, const View& panel) {
  const DType dtype = panel.dtype();
  std::fill_n(panel.bytes(), panel.geometry().bytes(), std::byte{0});
  for (int64_t group = 0; group < panel.size(1); ++group) {
    std::byte* const block = panel.data<std::byte>(0, group);
    auto* const words = reinterpret_cast<uint32_t*>(block + cpu::kScaleBytes);
    for (int64_t output = 0; output < kPanelWidth; ++output) {
      cpu::GroupOfFloats weights = PaddedGroup(rows, output, group);
      for (int width = 2; cpu::IsRotated(dtype) && width <= kGroupInputs;
           width *= 2) {
        cpu::RotateStage(width, weights);
      }
      const F16 scale =
          FromFloat<F16>(BestScale(dtype, weights.data(), kGroupInputs));
      reinterpret_cast<F16*>(block)[output] = scale;
      for (int64_t input = 0; input < kGroupInputs; ++input) {
        const cpu::PlaceInBlock place(dtype, output, input);
        const uint32_t stored =
            QuantizedWeight(dtype, weights[input], ToFloat(scale)) +
            QuantizedLimit(dtype);
        words[place.word] |= stored << place.shift;
      }
    }
  }
}

// It packs the floats first, a stretch at a time, so that lanes are outputs.
void QuantizePanel(const ConstView& rows, const View& panel) {
  constexpr int64_t kStretch = 4 * kGroupInputs;
  alignas(64) std::array<float, kStretch * kPanelWidth> scratch;
  for (int64_t first = 0; first < rows.size(1); first += kStretch) {
    const int64_t depth = std::min(kStretch, rows.size(1) - first);
    PackPanel(rows.Columns({first, first + depth}),
              View(scratch.data(), PackedGeometry(rows.dtype(), kPanelWidth,
                                                  depth, DeviceType::kCpu)));
    cpu::Kernels().quantize_panel(
        rows.dtype(), scratch.data(), depth, panel.dtype(),
        panel.data<std::byte>(0, first / kGroupInputs));
  }
}

ConstView RowsOfPanel(const ConstView& weights, int64_t panel) {
  return weights.Rows(Intersect(Range{panel, panel + 1}.Scaled(kPanelWidth),
                                {0, weights.size(0)}));
}

}  // namespace

template <>
class Operator<PackWeights, DeviceType::kCpu, kReferenceSlot> final
    : public PackWeights {
  absl::Status Run(const Handle& /*handle*/, const ConstView& weights,
                   const View& out) override {
    const auto pack =
        IsQuantized(out.dtype()) ? QuantizePanelPlainly : PackPanelPlainly;
    for (int64_t panel = 0; panel < out.size(0); ++panel) {
      pack(RowsOfPanel(weights, panel), out.Rows({panel, panel + 1}));
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<PackWeights, DeviceType::kCpu, kTunedSlot> final
    : public PackWeights {
  absl::Status Run(const Handle& handle, const ConstView& weights,
                   const View& out) override {
    const auto pack = IsQuantized(out.dtype()) ? QuantizePanel : PackPanel;
    cpu::ForEachRow(handle, out.size(0), out.stride(0), [&](int64_t panel) {
      pack(RowsOfPanel(weights, panel), out.Rows({panel, panel + 1}));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(PackWeights, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PackWeights, kCpu, kTunedSlot);

}  // namespace lockstep::ops
