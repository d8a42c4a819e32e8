#include "core/engine.h"

#include <algorithm>
#include <limits>

namespace lockstep {
namespace {

// --max-waiting may be the largest int.
int SaturatedSum(int a, int b) {
  return static_cast<int>(
      std::min<int64_t>(int64_t{a} + b, std::numeric_limits<int>::max()));
}

}  // namespace

void EngineLoad::Add(const EngineLoad& other) {
  running = SaturatedSum(running, other.running);
  waiting = SaturatedSum(waiting, other.waiting);
  max_running = SaturatedSum(max_running, other.max_running);
  max_waiting = SaturatedSum(max_waiting, other.max_waiting);
  held_pages += other.held_pages;
  pages += other.pages;
  page_tokens = std::max(page_tokens, other.page_tokens);
  turns += other.turns;
}

void EngineSession::Submit(RequestId id, EngineRequest request) {
  RequestBatch one;
  one.emplace_back(id, std::move(request));
  SubmitAll(std::move(one));
}

}  // namespace lockstep
