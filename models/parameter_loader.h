#ifndef LOCKSTEP_MODELS_PARAMETER_LOADER_H_
#define LOCKSTEP_MODELS_PARAMETER_LOADER_H_

#include <cstddef>
#include <deque>

#include "absl/status/status.h"
#include "models/parameter.h"
#include "ops/device.h"

namespace lockstep {

// Reads bound `parameters` to their offsets in the device's `memory`, and packs
// the matrices. Each of the `threads` holds one small piece at a time.
absl::Status LoadParameters(const std::deque<Parameter>& parameters,
                            ops::Device& device, std::byte* memory,
                            int threads);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_PARAMETER_LOADER_H_
