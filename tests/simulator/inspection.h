#ifndef LOCKSTEP_TESTS_SIMULATOR_INSPECTION_H_
#define LOCKSTEP_TESTS_SIMULATOR_INSPECTION_H_

#include <string>
#include <string_view>
#include <vector>

// What tests can ask of the simulator, beyond the CUDA runtime.
namespace lockstep::simulator {

// Gives the text of the fault on the thread's GPU, or nothing. It also drops
// that GPU's pending work and makes it usable again, which no real one allows.
std::string TakeFault();

struct KernelReport {
  std::string name;
  std::string error;  // Empty if the simulator can run it.
};

// Decodes every kernel that is linked into the program.
std::vector<KernelReport> DecodeAllKernels();

// Why the simulator could not run some kernel of `ptx`, or nothing.
std::string DecodingError(std::string_view ptx);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_INSPECTION_H_
