#include "services/text/batch.h"

#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "services/text/request_error.h"
#include "services/text/request_meter.h"
#include "services/text/token_scores.h"

namespace lockstep {

Batch::Batch(Failure failure, std::shared_ptr<RequestLedger> ledger,
             BulkBudget::Account account, OnDone on_done)
    : failure_(failure),
      ledger_(std::move(ledger)),
      account_(std::move(account)),
      on_done_(std::move(on_done)) {}

std::shared_ptr<Batch> Batch::Open(size_t size, const std::string& request_id,
                                   Failure failure,
                                   std::shared_ptr<RequestLedger> ledger,
                                   BulkBudget::Account account,
                                   OnDone on_done) {
  std::shared_ptr<Batch> batch(new Batch(
      failure, std::move(ledger), std::move(account), std::move(on_done)));
  batch->results_.resize(size);
  for (size_t i = 0; i < size; ++i) {
    batch->requests_.push_back(
        batch->ledger_->Open(/*whole_call=*/false, request_id));
    batch->Await(i);
  }
  return batch;
}

void Batch::Abort(const absl::Status& error) {
  {
    const std::lock_guard lock(mutex_);
    if (!error_.ok()) return;
    error_ = error;
  }
  for (const OpenRequest& request : requests_) request.channel->Abort(error);
}

void Batch::Await(size_t index) {
  requests_[index].channel->OnReady(
      [self = shared_from_this(), index] { self->Read(index); });
}

void Batch::Read(size_t index) {
  TokenChannel& channel = *requests_[index].channel;
  BatchResult& result = results_[index];
  StreamChunk chunk = channel.Poll();
  // What comes with the outcome is too late to refuse.
  const absl::Status charged =
      chunk.outcome ? absl::OkStatus() : Charge(chunk.tokens);
  result.Append(std::move(chunk));

  if (!result.outcome) {
    if (!charged.ok()) channel.Abort(charged);
    Await(index);
    return;
  }

  const absl::Status& status = result.outcome->status;
  if (status == ModelClosedError()) Abort(status);
  if (!status.ok() && failure_ == Failure::kFailsAll) {
    Abort(requests_.size() == 1
              ? status
              : Within(absl::StrFormat("prompts[%d]", index), status));
  }
  Finish();
}

// Nobody reads until the end, so all beyond one stream's buffer is bulk.
absl::Status Batch::Charge(const std::vector<Token>& tokens) {
  int64_t bytes = 0;
  for (const Token& token : tokens) {
    if (++tokens_ <= TokenChannel::kMaxUnreadTokens) continue;
    std::optional<int> alternatives;
    if (token.logprobs) {
      alternatives = static_cast<int>(token.logprobs->top.size());
    }
    bytes += AnswerTokenBytes(alternatives);
  }
  return bytes == 0 ? absl::OkStatus()
                    : account_.Charge(bytes, "the batch's answers");
}

// Does nothing but count until the last request has ended.
void Batch::Finish() {
  std::unique_lock lock(mutex_);
  if (++ended_ < requests_.size()) return;
  const absl::Status error = error_;
  lock.unlock();
  if (!error.ok()) {
    on_done_(error);
    return;
  }
  std::vector<GenerateMetrics> succeeded;
  for (const BatchResult& result : results_) {
    if (result.outcome->status.ok()) {
      succeeded.push_back(result.outcome->metrics);
    }
  }
  if (!succeeded.empty()) ledger_->SetLast(CombineMetrics(succeeded));
  on_done_(std::move(results_));
}

}  // namespace lockstep
