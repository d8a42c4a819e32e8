#ifndef LOCKSTEP_OPS_BASE_RECURRENCE_H_
#define LOCKSTEP_OPS_BASE_RECURRENCE_H_

#include "ops/base/state_batch.h"
#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Each head's [key_dim, value_dim] state is kept as panels of kPanelWidth
// columns, which evolve independently. The order within a panel is the
// device's own.
inline Geometry RecurrentStateGeometry(int64_t slots, int64_t heads,
                                       int64_t key_dim, int64_t value_dim,
                                       DeviceType device) {
  const int64_t rows =
      device == DeviceType::kCpu ? key_dim : RoundUp(key_dim, kPanelWidth);
  return {DType::kF32,
          {slots, heads, DivideRoundingUp(value_dim, kPanelWidth), rows,
           kPanelWidth},
          device};
}

// What a recurrence takes beside its values.
struct RecurrenceInputs {
  ConstView queries;      // f32[tokens, key heads, key_dim]
  ConstView keys;         // The same.
  ConstView key_head_of;  // i32[heads]: whose queries and keys a head reads.
  // f32[tokens, heads], or f32[heads] if all tokens have the same.
  ConstView decays;
  ConstView rates;  // f32[tokens, heads]. Absent for no delta rule.
  float scale = 1;

  auto Fields() const {
    return std::tie(queries, keys, key_head_of, decays, rates, scale);
  }

  int64_t key_dim() const { return keys.size(2); }
  // From one token's decays to the next one's.
  int64_t decay_stride() const {
    return decays.rank() == 2 ? decays.stride(0) : 0;
  }
};

// Linear attention over `values` of [tokens, heads, value_dim]. For each token
// of a sequence in turn, a head with the state S computes
//
//   S = decay * S
//   S += k v^T, or by the delta rule S += k (rate * (v - S^T k))^T
//   out = scale * S^T q
//
// in f32, so the bits do not depend on how a sequence is cut into steps. A
// subnormal number may count as 0. `states` has the RecurrentStateGeometry, and
// `out` overlaps no input. Rows from `batch.starts[sequences]` on are padding,
// and are neither read nor written.
class Recurrence : public OperatorBase<Recurrence, ConstView, RecurrenceInputs,
                                       StateBatch, View, View> {
 public:
  static constexpr std::string_view kName = "Recurrence";

  static absl::Status Check(const ConstView& values,
                            const RecurrenceInputs& inputs,
                            const StateBatch& batch, const View& states,
                            const View& out) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t tokens = values.size(0);
    const int64_t heads = values.size(1);
    Contract contract(values);
    contract.Rows("values", values, DType::kF32, {kAny, kAny, kAny})
        .RowsLike("out", out, values)
        .Rows("keys", inputs.keys, DType::kF32, {tokens, kAny, kAny})
        .RowsLike("queries", inputs.queries, inputs.keys)
        .Rows("key_head_of", inputs.key_head_of, DType::kI32, {heads})
        .Exactly("states", states,
                 RecurrentStateGeometry(states.size(0), heads, inputs.key_dim(),
                                        values.size(2), values.device()));
    if (inputs.decays.rank() == 1) {
      contract.Rows("decays", inputs.decays, DType::kF32, {heads});
    } else {
      contract.Rows("decays", inputs.decays, DType::kF32, {tokens, heads});
    }
    if (inputs.rates.present()) {
      contract.Rows("rates", inputs.rates, DType::kF32, {tokens, heads});
    }
    batch.Check(contract);
    return contract.status();
  }

  static absl::Status CheckValues(const ConstView& values,
                                  const RecurrenceInputs& inputs,
                                  const StateBatch& batch, const View& states,
                                  const View& /*out*/) {
    Contract contract(values);
    return batch.CheckValues(values.size(0), states.size(0), contract)
        .Within("key_head_of", inputs.key_head_of, {0, inputs.keys.size(1)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_RECURRENCE_H_
