#ifndef LOCKSTEP_WORKER_THINKING_METER_H_
#define LOCKSTEP_WORKER_THINKING_METER_H_

#include "core/engine.h"

namespace lockstep {

// Follows a sequence's generated tokens through its ThinkingBudget.
class ThinkingMeter {
 public:
  ThinkingMeter() = default;
  explicit ThinkingMeter(const ThinkingBudget& budget)
      : budget_(budget), within_span_(budget.starts_open) {}

  void Take(TokenId token) {
    if (within_span_) {
      within_span_ = token != budget_.close;
      if (within_span_ && token != budget_.open) ++spent_;
    } else if (within_call_) {
      within_call_ = token != budget_.call_close;
    } else {
      within_span_ = token == budget_.open;
      within_call_ = token == budget_.call_open;
    }
  }

  TokenId close() const { return budget_.close; }
  // Whether the next token is close(), whatever is drawn.
  bool must_close() const {
    return budget_.tokens > 0 && within_span_ && spent_ >= budget_.tokens;
  }
  // Whether must_close() holds now, or could after up to `tokens` more.
  bool may_close_within(int tokens) const {
    return budget_.tokens > 0 && spent_ + tokens >= budget_.tokens;
  }

 private:
  ThinkingBudget budget_;
  bool within_span_ = false;
  bool within_call_ = false;
  int spent_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_THINKING_METER_H_
