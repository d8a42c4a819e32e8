#ifndef LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PLANTED_BUGS_H_
#define LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PLANTED_BUGS_H_

#include <cuda_runtime_api.h>

#include <vector>

namespace lockstep::simulator {

inline constexpr int kReversedValues = 64;

// A kernel that reverses kReversedValues positive numbers, and has a bug that
// can be switched on.
struct PlantedBug {
  cudaError_t Launch(const int* in, int* out, bool with_bug) const;

  const char* name;
  void (*kernel)(const int* in, int* out, bool with_bug);
  // What the simulator must report.
  cudaError_t error;
  const char* cause;
  int blocks = 1;
};

std::vector<PlantedBug> PlantedBugs();

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PLANTED_BUGS_H_
