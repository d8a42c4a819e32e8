#ifndef LOCKSTEP_OPS_CHECK_VARIED_VALUES_H_
#define LOCKSTEP_OPS_CHECK_VARIED_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/tensor_view.h"

namespace lockstep::ops {

// The bytes of a dense tensor of floats, drawn from `seed`. The values lie in
// (-scale, scale) and vary in magnitude, so that the bits of a sum of their
// products depend on its order. Before scaling, bf16 and f16 hold them exactly.
std::vector<std::byte> VariedValues(const Geometry& geometry, uint64_t seed,
                                    float scale = 1);

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_VARIED_VALUES_H_
