#include "ops/base/recurrence.h"

#include <algorithm>

#include "ops/native/cpu/flush_subnormals.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/sequence_states.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/recurrent.h"

namespace lockstep::ops {
namespace {

struct RecurrenceCall {
  int64_t tasks() const { return batch.sequences() * values.size(1); }

  // Has `recur` advance one head of one sequence, in the target slot.
  void Advance(int64_t task, void (*recur)(const cpu::RecurrentHead&)) const {
    const int64_t head = task % values.size(1);
    const cpu::SequenceStates sequence(batch, task / values.size(1), states);
    if (sequence.rows.size() == 0) return;
    const int64_t size = states.stride(1);
    float* const state = sequence.target + head * size;
    if (sequence.source == nullptr) {
      std::fill_n(state, size, 0.0F);
    } else if (sequence.source != sequence.target) {
      std::copy_n(sequence.source + head * size, size, state);
    }

    const int64_t row = sequence.rows.begin;
    const auto from = [row](const ConstView& view, int64_t index) {
      return cpu::PerToken<const float>{view.data<float>(row, index),
                                        view.stride(0)};
    };
    const int32_t key_head = *inputs.key_head_of.data<int32_t>(head);
    const int64_t decay_stride = inputs.decay_stride();
    recur({.tokens = sequence.rows.size(),
           .key_dim = inputs.key_dim(),
           .value_dim = values.size(2),
           .queries = from(inputs.queries, key_head),
           .keys = from(inputs.keys, key_head),
           .values = from(values, head),
           .decays = {inputs.decays.data<float>() + row * decay_stride + head,
                      decay_stride},
           .rates = inputs.rates.present() ? from(inputs.rates, head)
                                           : cpu::PerToken<const float>(),
           .scale = inputs.scale,
           .state = state,
           .out = {out.data<float>(row, head), out.stride(0)}});
  }

  const ConstView& values;
  const RecurrenceInputs& inputs;
  const StateBatch& batch;
  const View& states;
  const View& out;
};

void RecurInColumn(const cpu::RecurrentHead& head, int64_t token,
                   int64_t column) {
  const auto state = [&](int64_t i) -> float& {
    const int64_t line = column / kPanelWidth * head.key_dim + i;
    return head.state[line * kPanelWidth + column % kPanelWidth];
  };
  const float* const key = head.keys.At(token);
  double recalled = 0;
  for (int64_t i = 0; i < head.key_dim; ++i) {
    state(i) *= *head.decays.At(token);
    recalled += double{state(i)} * key[i];
  }
  double written = head.values.At(token)[column];
  if (head.rates.first != nullptr) {
    written = *head.rates.At(token) * (written - recalled);
  }
  double read = 0;
  for (int64_t i = 0; i < head.key_dim; ++i) {
    state(i) = static_cast<float>(state(i) + key[i] * written);
    read += double{state(i)} * head.queries.At(token)[i];
  }
  head.out.At(token)[column] = static_cast<float>(head.scale * read);
}

void RecurPlainly(const cpu::RecurrentHead& head) {
  for (int64_t token = 0; token < head.tokens; ++token) {
    for (int64_t column = 0; column < head.value_dim; ++column) {
      RecurInColumn(head, token, column);
    }
  }
}

}  // namespace

template <>
class Operator<Recurrence, DeviceType::kCpu, kReferenceSlot> final
    : public Recurrence {
  absl::Status Run(const Handle& /*handle*/, const ConstView& values,
                   const RecurrenceInputs& inputs, const StateBatch& batch,
                   const View& states, const View& out) override {
    const RecurrenceCall call = {values, inputs, batch, states, out};
    for (int64_t task = 0; task < call.tasks(); ++task) {
      call.Advance(task, RecurPlainly);
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Recurrence, DeviceType::kCpu, kTunedSlot> final
    : public Recurrence {
  absl::Status Run(const Handle& handle, const ConstView& values,
                   const RecurrenceInputs& inputs, const StateBatch& batch,
                   const View& states, const View& out) override {
    const RecurrenceCall call = {values, inputs, batch, states, out};
    cpu::PoolOf(handle).Run(call.tasks(), [&](int64_t task, int /*thread*/) {
      // What a state no longer hears of decays into them, and would stay there.
      const cpu::FlushSubnormals flush;
      call.Advance(task, cpu::Kernels().recur);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Recurrence, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Recurrence, kCpu, kTunedSlot);

}  // namespace lockstep::ops
