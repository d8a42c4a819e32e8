#include "services/text/request_runner.h"

#include <cstdint>
#include <utility>

#include "core/status_macros.h"
#include "services/text/callback_scope.h"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"
#include "services/text/token_scores.h"

namespace lockstep {
namespace {

// Input up to this size is tokenized within a few milliseconds.
constexpr size_t kShortInputBytes = 16 << 10;

int64_t SnapshotBytes(const EngineRequest& request, const EngineInfo& info) {
  if (request.attention == AttentionParts::kNone) return 0;
  const bool has_queries = request.attention == AttentionParts::kKeysAndQueries;
  const int heads =
      info.num_kv_heads + (has_queries ? info.num_query_heads : 0);
  return std::ssize(request.prompt) * info.layers_with_keys() * heads *
         info.head_dim * int64_t{sizeof(float)};
}

}  // namespace

RequestRunner::RequestRunner(std::shared_ptr<Engine> engine,
                             RequestBuilder builder)
    : engine_(std::move(engine)),
      builder_(std::move(builder)),
      dispatcher_(std::make_shared<Dispatcher>(*engine_)),
      short_inputs_(kMaxWaitingBytes),
      long_inputs_(kMaxWaitingBytes) {
  if (engine_->info().image_format) image_inputs_.emplace(kMaxWaitingBytes);
}

RequestRunner::~RequestRunner() {
  closed_ = true;
  dispatcher_->Close();
}

absl::Status RequestRunner::Post(size_t bytes, Task task) {
  if (bytes > kMaxWaitingBytes) {
    return TooLarge(absl::StrFormat(
        "the call's prompts and options take %d bytes, over the limit of %d",
        bytes, kMaxWaitingBytes));
  }
  TaskQueue& by_length =
      bytes <= kShortInputBytes ? short_inputs_ : long_inputs_;
  TaskQueue& queue =
      task.decodes_images && image_inputs_ ? *image_inputs_ : by_length;
  const bool posted = queue.Post(bytes, [this, task = std::move(task)] {
    const CallbackScope scope(engine_.get());
    const absl::Status status = closed_ ? ModelClosedError() : task.work(*this);
    if (!status.ok()) task.fail(status);
  });
  if (posted) return absl::OkStatus();
  return Error(absl::StatusCode::kResourceExhausted,
               "the prompts waiting to be tokenized would pass the limit of %d "
               "bytes",
               kMaxWaitingBytes);
}

absl::Status RequestRunner::CheckOpen() const {
  return closed_ ? ModelClosedError() : absl::OkStatus();
}

absl::Status RequestRunner::Start(std::vector<Request> requests,
                                  const BulkBudget::Account& account,
                                  RequestMeter::Clock::time_point arrival) {
  RETURN_IF_ERROR(ChargeBulk(requests, account));
  std::vector<Dispatcher::Job> jobs;
  jobs.reserve(requests.size());
  for (auto& [prepared, open, take_bulk] : requests) {
    jobs.push_back(
        {Generation(std::move(prepared.engine), std::move(prepared.output),
                    engine_->info(), arrival),
         std::move(open), std::move(take_bulk)});
  }
  dispatcher_->Start(std::move(jobs));
  return absl::OkStatus();
}

absl::Status RequestRunner::ChargeBulk(
    const std::vector<Request>& requests,
    const BulkBudget::Account& account) const {
  int64_t scores = 0;
  int64_t snapshots = 0;
  for (const Request& request : requests) {
    const EngineRequest& engine = request.prepared.engine;
    if (engine.prompt_logprobs) {
      scores +=
          std::ssize(engine.prompt) * AnswerTokenBytes(engine.prompt_logprobs);
    }
    snapshots += SnapshotBytes(engine, engine_->info());
  }
  if (scores > 0) {
    return Blame("prompt_logprobs", account.Charge(scores, "prompt_logprobs"));
  }
  return snapshots > 0 ? account.Charge(snapshots, "the attention snapshot")
                       : absl::OkStatus();
}

}  // namespace lockstep
