#include "services/router/blocking_calls.h"

#include <atomic>
#include <future>
#include <stop_token>
#include <vector>

#include "tests/support/status_matchers.h"

namespace lockstep {
namespace {

using Code = absl::StatusCode;
using testing::FailsWith;

TEST(BlockingCallsTest, ItsQueueIsBoundedAndACancelledCallLeavesIt) {
  std::promise<void> running;
  std::atomic<size_t> ran = 0;
  BlockingCalls calls(1);
  Pending<int> first = calls.Start<int>([&](const std::stop_token& stop) {
    std::promise<void> stopped;
    const std::stop_callback on_stop(stop, [&] { stopped.set_value(); });
    running.set_value();
    stopped.get_future().wait();
    return 0;
  });
  running.get_future().wait();

  const auto count = [&](const std::stop_token& /*stop*/) { return ++ran; };
  std::vector<Pending<size_t>> waiting;
  waiting.reserve(BlockingCalls::kMaxWaiting);
  for (size_t i = 0; i < BlockingCalls::kMaxWaiting; ++i) {
    waiting.push_back(calls.Start<size_t>(count));
  }
  EXPECT_THAT(calls.Start<size_t>(count).Take(),
              FailsWith(Code::kResourceExhausted, "waiting"));
  waiting[0].Cancel();
  Pending<size_t> last = calls.Start<size_t>(count);
  waiting[1].Cancel();

  first.Cancel();
  EXPECT_THAT(first.Take(), FailsWith(Code::kCancelled, ""));
  EXPECT_EQ(last.Take().value(), BlockingCalls::kMaxWaiting - 1);
}

}  // namespace
}  // namespace lockstep
