#ifndef LOCKSTEP_TESTS_OPS_COLLECTIVES_SUITE_H_
#define LOCKSTEP_TESTS_OPS_COLLECTIVES_SUITE_H_

#include <chrono>
#include <functional>
#include <ostream>

#include "gtest/gtest.h"
#include "ops/collectives/communicator.h"

namespace lockstep::ops {

inline constexpr std::chrono::milliseconds kPatient(120'000);

struct Carrier {
  // Calls `body` for each rank of a new group, on a thread of its own.
  void (*run)(int size, std::chrono::milliseconds timeout,
              const std::function<void(Communicator&)>& body);

  // Otherwise a test's name would hold an address.
  friend void PrintTo(const Carrier& /*carrier*/, std::ostream* out) {
    *out << "threads";
  }
};

// What every kind of HostCommunicator must do.
class HostCollectivesTest : public ::testing::TestWithParam<Carrier> {
 protected:
  static void RunGroup(int size, std::chrono::milliseconds timeout,
                       const std::function<void(Communicator&)>& body) {
    GetParam().run(size, timeout, body);
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_TESTS_OPS_COLLECTIVES_SUITE_H_
