#include "ops/base/causal_convolution.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/sequence_states.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/recurrent.h"

namespace lockstep::ops {
namespace {

struct ConvolutionCall {
  static constexpr int64_t kWidth = cpu::ConvolvedChannels::kMaxChannels;
  static constexpr std::array<float, kWidth> kZeros = {};

  int64_t blocks() const { return DivideRoundingUp(x.size(1), kWidth); }
  int64_t tasks() const { return batch.sequences() * blocks(); }

  // Has `convolve` filter some channels of one sequence, and keeps their state.
  void Advance(int64_t task,
               void (*convolve)(const cpu::ConvolvedChannels&)) const {
    const cpu::SequenceStates sequence(batch, task / blocks(), states);
    if (sequence.rows.size() == 0) return;
    const int64_t channels = x.size(1);
    const int64_t first = task % blocks() * kWidth;
    const int64_t kept = states.size(1);
    cpu::ConvolvedChannels block = {
        .tokens = sequence.rows.size(),
        .channels = std::min(kWidth, channels - first),
        .taps = kept + 1,
        .filters = filters.data<float>(first * (kept + 1)),
        .earlier = {kZeros.data(), 0},
        .x = {x.data<float>(sequence.rows.begin, first), x.stride(0)},
        .out = {out.data<float>(sequence.rows.begin, first), out.stride(0)}};
    if (sequence.source != nullptr) {
      block.earlier = {sequence.source + first, channels};
    }
    convolve(block);
    // Within one slot, a row moves to a place that has been read already.
    for (int64_t i = 0; i < kept; ++i) {
      std::copy_n(block.Row(block.tokens - kept + i), block.channels,
                  sequence.target + i * channels + first);
    }
  }

  const ConstView& x;
  const ConstView& filters;
  const StateBatch& batch;
  const View& states;
  const View& out;
};

void ConvolvePlainly(const cpu::ConvolvedChannels& block) {
  for (int64_t token = 0; token < block.tokens; ++token) {
    for (int64_t i = 0; i < block.channels; ++i) {
      double sum = 0;
      for (int64_t tap = 0; tap < block.taps; ++tap) {
        sum += double{block.filters[i * block.taps + tap]} *
               block.Row(token - block.taps + 1 + tap)[i];
      }
      block.out.At(token)[i] = static_cast<float>(sum / (1 + std::exp(-sum)));
    }
  }
}

}  // namespace

template <>
class Operator<CausalConvolution, DeviceType::kCpu, kReferenceSlot> final
    : public CausalConvolution {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const ConstView& filters, const StateBatch& batch,
                   const View& states, const View& out) override {
    const ConvolutionCall call = {x, filters, batch, states, out};
    for (int64_t task = 0; task < call.tasks(); ++task) {
      call.Advance(task, ConvolvePlainly);
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<CausalConvolution, DeviceType::kCpu, kTunedSlot> final
    : public CausalConvolution {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& filters, const StateBatch& batch,
                   const View& states, const View& out) override {
    const ConvolutionCall call = {x, filters, batch, states, out};
    cpu::PoolOf(handle).Run(call.tasks(), [&](int64_t task, int /*thread*/) {
      call.Advance(task, cpu::Kernels().convolve);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(CausalConvolution, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(CausalConvolution, kCpu, kTunedSlot);

}  // namespace lockstep::ops
