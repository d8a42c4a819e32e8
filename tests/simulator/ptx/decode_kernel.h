#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_DECODE_KERNEL_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_DECODE_KERNEL_H_

#include <string>

#include "tests/simulator/ptx/kernel.h"
#include "tests/simulator/ptx/module.h"

namespace lockstep::simulator {

struct DecodedKernel {
  Kernel kernel;
  std::string error;  // Unless it is empty, the kernel must not be run.
};

DecodedKernel DecodeKernel(const Module& module, const Entry& entry);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_DECODE_KERNEL_H_
