#include <chrono>

#include "gtest/gtest.h"
#include "worker/rpc/stall_timer.h"
#include "worker/rpc/step_watchdog.h"

namespace lockstep {
namespace {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""us;

constexpr int kNever = 10'000;

// How many looks it takes a watchdog with a limit of 1 s to bark.
int LooksUntilStuck(bool computes_on_cpu, int turns_a_look,
                    std::chrono::nanoseconds work_a_look) {
  StepWatchdog::Look look;
  StepWatchdog watchdog(1s, computes_on_cpu, look);
  for (int looks = 1; looks < kNever; ++looks) {
    look.turns += turns_a_look;
    look.cpu_time += work_a_look;
    look.time += StallTimer::kInterval;
    if (watchdog.IsStuck(look)) return looks;
  }
  return kNever;
}

TEST(StepWatchdogTest, AnEngineThatTurnsIsNotStuck) {
  EXPECT_EQ(LooksUntilStuck(true, 1, 0ms), kNever);
  EXPECT_EQ(LooksUntilStuck(false, 1, 0ms), kNever);
}

TEST(StepWatchdogTest, AStepOnABusyCpuMayTakeAnyTime) {
  EXPECT_EQ(LooksUntilStuck(true, 0, 8ms), kNever);
}

TEST(StepWatchdogTest, ReportsAloneAreNoSignOfWork) {
  EXPECT_EQ(LooksUntilStuck(true, 0, 500us), 10);
}

TEST(StepWatchdogTest, SpinningForAGpuIsNoSignOfWork) {
  EXPECT_EQ(LooksUntilStuck(false, 0, 100ms), 10);
}

TEST(StallTimerTest, APauseOfItsOwnProcessCountsForLittle) {
  StallTimer::Clock::time_point now;
  StallTimer timer(300ms, now);
  EXPECT_FALSE(timer.Expired(false, now += 1h));
  EXPECT_TRUE(timer.Expired(false, now += StallTimer::kInterval));
  EXPECT_FALSE(timer.Expired(true, now += StallTimer::kInterval));
}

}  // namespace
}  // namespace lockstep
