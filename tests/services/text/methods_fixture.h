#ifndef LOCKSTEP_TESTS_SERVICES_TEXT_METHODS_FIXTURE_H_
#define LOCKSTEP_TESTS_SERVICES_TEXT_METHODS_FIXTURE_H_

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {

// For tests that count requests, or hold them up before they are tokenized.
class MethodsTest : public ByteModelTest {
 protected:
  // Open, stop, length, tool calls, cancelled, failed.
  std::vector<int64_t> Counts() {
    const ModelMetrics m = model().Metrics().value();
    return {m.open_requests,      m.stop_requests,      m.length_requests,
            m.tool_call_requests, m.cancelled_requests, m.failed_requests};
  }

  // Keeps the thread that tokenizes long inputs busy until it is destroyed.
  class LongInputBlock {
   public:
    explicit LongInputBlock(EngineTextModel& model) {
      const std::shared_future<void> released = release_.get_future();
      // A callback runs on that thread unless the result is there before it.
      for (bool blocks = false; !blocks;) {
        const auto entered = std::make_shared<std::promise<bool>>();
        pending_.emplace(model.StartDetokenize(Ids(5000, 'a'), false));
        pending_->OnReady(
            [entered, released, caller = std::this_thread::get_id()] {
              const bool elsewhere = std::this_thread::get_id() != caller;
              entered->set_value(elsewhere);
              if (elsewhere) released.wait();
            });
        blocks = entered->get_future().get();
      }
    }
    ~LongInputBlock() { release_.set_value(); }

   private:
    std::promise<void> release_;
    std::optional<Pending<std::string>> pending_;
  };
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SERVICES_TEXT_METHODS_FIXTURE_H_
