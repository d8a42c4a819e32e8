#ifndef LOCKSTEP_SERVICES_TEXT_CALL_WORK_H_
#define LOCKSTEP_SERVICES_TEXT_CALL_WORK_H_

#include <cstddef>
#include <functional>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/text/batch.h"
#include "services/text/bulk_budget.h"
#include "services/text/request_checker.h"
#include "services/text/request_ledger.h"
#include "services/text/request_meter.h"
#include "services/text/request_runner.h"

// What a call that has been checked does on a tokenizing thread, as a task of
// `runner`: it builds the requests that are still open, charges `account` for
// what is large, and starts them.
namespace lockstep {

// Generate() or Chat().
struct StreamCall {
  std::variant<Prompt, std::vector<Message>> input;
  GenerateOptions options;
  RequestMeter::Clock::time_point arrival = RequestMeter::Clock::now();
};

absl::Status RunStreamCall(const StreamCall& call, const OpenRequest& open,
                           const BulkBudget::Account& account,
                           RequestRunner& runner);

// A call whose prompts run together, and that has one result.
struct BatchCall {
  std::vector<Prompt> prompts;
  GenerateOptions options;
  Method method = Method::kGenerate;
  AttentionParts attention = AttentionParts::kNone;
  // If set, it gets each output before the batch does, with its prompt's index.
  std::function<void(size_t, EngineOutput&)> take_bulk;
  RequestMeter::Clock::time_point arrival = RequestMeter::Clock::now();
};

// A prompt that is at fault fails its own request, and is no error here.
absl::Status RunBatchCall(const BatchCall& call, const Batch& batch,
                          const BulkBudget::Account& account,
                          RequestRunner& runner);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_CALL_WORK_H_
