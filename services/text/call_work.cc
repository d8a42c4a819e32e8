#include "services/text/call_work.h"

#include <utility>

#include "core/status_macros.h"
#include "services/text/request_builder.h"
#include "services/text/request_size.h"

namespace lockstep {
namespace {

// What so many `requests` share. Their copies of it are charged to `account`
// before they are made.
absl::StatusOr<PreparedRequest> PrepareShared(
    const GenerateOptions& options, size_t requests,
    const RequestBuilder& builder, const BulkBudget::Account& account) {
  ASSIGN_OR_RETURN(PreparedRequest shared, builder.ApplyOptions(options));
  if (const size_t bytes = LargeOptionBytes(options, shared.engine, requests);
      bytes > 0) {
    RETURN_IF_ERROR(account.Charge(
        static_cast<int64_t>(bytes),
        "the lists of biased tokens, suppressed tokens and stops"));
  }
  return shared;
}

}  // namespace

absl::Status RunStreamCall(const StreamCall& call, const OpenRequest& open,
                           const BulkBudget::Account& account,
                           RequestRunner& runner) {
  if (open.channel->ended()) return absl::OkStatus();
  const RequestBuilder& builder = runner.builder();
  ASSIGN_OR_RETURN(PreparedRequest shared,
                   PrepareShared(call.options, 1, builder, account));
  const auto complete = [&](const auto& input) {
    return builder.Complete(std::move(shared), input, call.options);
  };
  std::vector<RequestRunner::Request> requests(1, {.open = open});
  ASSIGN_OR_RETURN(requests[0].prepared, std::visit(complete, call.input));
  if (const auto* messages = std::get_if<std::vector<Message>>(&call.input)) {
    const auto cancelled = [&] {
      return open.channel->ended() || !runner.CheckOpen().ok();
    };
    const absl::Status attached = builder.AttachImages(
        *messages, account, cancelled, requests[0].prepared.engine);
    RETURN_IF_ERROR(runner.CheckOpen());
    RETURN_IF_ERROR(attached);
  }
  return runner.Start(std::move(requests), account, call.arrival);
}

absl::Status RunBatchCall(const BatchCall& call, const Batch& batch,
                          const BulkBudget::Account& account,
                          RequestRunner& runner) {
  ASSIGN_OR_RETURN(PreparedRequest shared,
                   PrepareShared(call.options, call.prompts.size(),
                                 runner.builder(), account));
  if (call.method == Method::kClassify) shared.engine.max_tokens = 1;
  shared.engine.attention = call.attention;
  std::vector<RequestRunner::Request> requests;
  for (size_t i = 0; i < call.prompts.size(); ++i) {
    RETURN_IF_ERROR(runner.CheckOpen());
    const OpenRequest& open = batch.request(i);
    if (open.channel->ended()) continue;
    absl::StatusOr<PreparedRequest> prepared =
        runner.builder().Complete(shared, call.prompts[i], call.options);
    if (!prepared.ok()) {
      open.channel->Fail(prepared.status());
      continue;
    }
    requests.push_back({.prepared = *std::move(prepared), .open = open});
    if (call.take_bulk) {
      requests.back().take_bulk = std::bind_front(call.take_bulk, i);
    }
  }
  return runner.Start(std::move(requests), account, call.arrival);
}

}  // namespace lockstep
