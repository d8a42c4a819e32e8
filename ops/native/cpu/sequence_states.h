#ifndef LOCKSTEP_OPS_NATIVE_CPU_SEQUENCE_STATES_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SEQUENCE_STATES_H_

#include <cstdint>

#include "ops/base/state_batch.h"

namespace lockstep::ops::cpu {

// One sequence of a StateBatch.
struct SequenceStates {
  SequenceStates(const StateBatch& batch, int64_t sequence, const View& states)
      : rows{*batch.starts.data<int32_t>(sequence),
             *batch.starts.data<int32_t>(sequence + 1)} {
    if (rows.size() == 0) return;
    const int32_t slot = *batch.sources.data<int32_t>(sequence);
    if (slot != StateBatch::kZeroState) source = states.data<float>(slot);
    target = states.data<float>(*batch.targets.data<int32_t>(sequence));
  }

  Range rows;
  const float* source = nullptr;  // Null for zeros.
  float* target = nullptr;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SEQUENCE_STATES_H_
