#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_GRID_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_GRID_H_

#include <optional>

#include "tests/simulator/ptx/launch.h"

namespace lockstep::simulator {

// Runs the blocks one by one, up to the first fault. One call at a time.
std::optional<KernelFault> RunKernel(const KernelLaunch& launch,
                                     const Allocations& allocations);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_GRID_H_
