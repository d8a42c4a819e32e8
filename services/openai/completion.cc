#include "services/openai/completion.h"

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "services/openai/answer_printer.h"
#include "services/openai/errors.h"
#include "services/text/prompt_images.h"
#include "services/text/refusal_series.h"
#include "services/text/request_error.h"

namespace lockstep::openai {
namespace {

// One write of a stream takes no more choices once it has about this much.
constexpr size_t kBytesPerWrite = 16 << 10;
// This much of a whole answer is not charged, so that large ones cannot shut
// out small ones. It is about what a stream's buffer holds.
constexpr int64_t kFreeAnswerBytes = 64 << 10;

// The generations of one call, and the way of their chunks to the client. It
// is made on any thread, and runs on the event loop, where the exchange owns
// it.
class Completion {
 public:
  Completion(const CompletionRequest& request, TextModel& model,
             Admission::Ticket ticket);

  void Run(http::Exchange& exchange, BulkBudget& budget);
  // For BulkBudget::Open().
  void Hold(std::shared_ptr<void> lease) { lease_ = std::move(lease); }

 private:
  struct Choice {
    TokenStream stream;
    StreamChunk unsent;
    size_t unsent_bytes = 0;
  };

  // Takes what `choice` has, and notes its error.
  void Read(Choice& choice);
  // Has `index` made ready once its stream has more.
  void Await(size_t index);
  void Pump();
  void Gather();
  absl::Status ChargeGathered();
  void Stream();
  void SendEvents(std::string events);
  void Fail();

  const Admission::Ticket ticket_;
  const AnswerForm form_;
  const std::string max_tokens_field_;
  // A task on another thread may have it, and then nothing else uses it.
  const std::shared_ptr<AnswerPrinter> printer_;
  http::Exchange* exchange_ = nullptr;
  std::shared_ptr<void> lease_;
  std::optional<BulkBudget::Account> account_;  // None for a stream.
  int64_t uncharged_bytes_ = -kFreeAnswerBytes;
  std::vector<Choice> choices_;
  std::deque<size_t> ready_;
  size_t finished_ = 0;
  absl::Status error_;
  bool writing_ = false;
  bool sent_events_ = false;
};

Completion::Completion(const CompletionRequest& request, TextModel& model,
                       Admission::Ticket ticket)
    : ticket_(std::move(ticket)),
      form_(request.form),
      max_tokens_field_(request.max_tokens_field),
      printer_(std::make_shared<AnswerPrinter>(request, model.Info())) {
  choices_.reserve(request.num_choices());
  for (int64_t i = 0; i < request.num_choices() && error_.ok(); ++i) {
    GenerateOptions options = request.options;
    if (options.seed) *options.seed += i % form_.choices_per_prompt;
    choices_.push_back(
        {form_.kind == CompletionKind::kChat
             ? model.Chat(request.messages, std::move(options))
             : model.Generate(request.prompts[i / form_.choices_per_prompt],
                              std::move(options))});
    // A request that is refused at once is not made a thousand times.
    Read(choices_.back());
    ready_.push_back(i);
    uncharged_bytes_ += static_cast<int64_t>(printer_->EchoBytes(i));
  }
}

void Completion::Run(http::Exchange& exchange, BulkBudget& budget) {
  exchange_ = &exchange;
  if (!form_.stream) account_ = budget.Open(*this);
  if (error_.ok()) {
    Pump();
  } else {
    Fail();
  }
}

void Completion::Read(Choice& choice) {
  StreamChunk chunk = choice.stream.Poll();
  if (chunk.outcome) error_.Update(chunk.outcome->status);
  if (chunk.has_content()) choice.unsent_bytes += PrintedBytes(chunk);
  uncharged_bytes_ += static_cast<int64_t>(GatheredBytes(chunk));
  choice.unsent.Append(std::move(chunk));
}

void Completion::Await(size_t index) {
  choices_[index].stream.OnReady(exchange_->Waker([this, index] {
    ready_.push_back(index);
    Pump();
  }));
}

void Completion::Pump() {
  // A client that does not read leaves its streams unread, and they pause.
  if (writing_) return;
  if (form_.stream) {
    Stream();
  } else {
    Gather();
  }
}

void Completion::Gather() {
  for (const size_t index : std::exchange(ready_, {})) {
    Read(choices_[index]);
    if (choices_[index].unsent.outcome) {
      ++finished_;
    } else {
      Await(index);
    }
  }
  error_.Update(ChargeGathered());
  if (!error_.ok()) {
    Fail();
    return;
  }
  if (finished_ < choices_.size()) return;
  const auto whole = std::make_shared<std::vector<ChoiceChunk>>();
  size_t bytes = 0;
  for (size_t i = 0; i < choices_.size(); ++i) {
    bytes += choices_[i].unsent_bytes + printer_->EchoBytes(i);
    whole->push_back({i, std::move(choices_[i].unsent)});
  }
  exchange_->Compute(
      bytes,
      [whole, printer = printer_] { return printer->Whole(std::move(*whole)); },
      [this](std::string json) { exchange_->Send({.body = std::move(json)}); });
}

absl::Status Completion::ChargeGathered() {
  if (!account_ || uncharged_bytes_ <= 0) return absl::OkStatus();
  return Blame("stream", account_->Charge(std::exchange(uncharged_bytes_, 0),
                                          "unless stream is true, the answer"));
}

void Completion::Stream() {
  const auto chunks = std::make_shared<std::vector<ChoiceChunk>>();
  size_t bytes = 0;
  while (!ready_.empty() && bytes < kBytesPerWrite && error_.ok()) {
    const size_t index = ready_.front();
    ready_.pop_front();
    Choice& choice = choices_[index];
    Read(choice);
    StreamChunk chunk = std::exchange(choice.unsent, {});
    if (chunk.outcome) {
      ++finished_;
    } else {
      Await(index);
    }
    if (!chunk.has_content() && !chunk.outcome) continue;
    bytes += PrintedBytes(chunk) + printer_->EchoBytes(index);
    chunks->push_back({index, std::move(chunk)});
  }
  // The status waits for the first chunk, so that it can still be an error's.
  if (!error_.ok() && !sent_events_) {
    Fail();
    return;
  }
  if (chunks->empty()) return;
  writing_ = true;
  exchange_->Compute(
      bytes,
      [chunks, printer = printer_] {
        return printer->Events(std::move(*chunks));
      },
      [this](std::string events) { SendEvents(std::move(events)); });
}

void Completion::SendEvents(std::string events) {
  sent_events_ = true;
  if (error_.ok() && finished_ == choices_.size()) {
    exchange_->EndEvents(events + printer_->LastEvents());
    return;
  }
  exchange_->SendEvents(std::move(events), [this] {
    writing_ = false;
    Pump();
  });
  if (!error_.ok()) Fail();
}

void Completion::Fail() {
  absl::Status error =
      RenameField(WithHttpNames(error_), "max_tokens", max_tokens_field_);
  if (form_.kind == CompletionKind::kChat) {
    error = RenameField(error, "logprobs", "top_logprobs");
  }
  exchange_->Fail(error);
  choices_.clear();
  lease_.reset();
}

// `body` lives on in the task, so that the request, which is as large, counts
// against the memory for bodies while it waits.
// Each choice holds its own pixels. Left to the model, those that do not fit
// would blame the others, and ask for a retry that cannot succeed.
absl::Status CheckPixelsOfChoices(const CompletionRequest& request,
                                  int64_t bytes_per_image,
                                  const RequestLimits& limits) {
  const int64_t n = request.num_choices();
  const int64_t each =
      static_cast<int64_t>(CountImages(request.messages)) * bytes_per_image;
  if (each > limits.max_bulk_bytes || n * each <= limits.max_bulk_bytes)
    return absl::OkStatus();
  return Blame("n", TooLarge(absl::StrFormat(
                        "n is %d, and each choice takes %d bytes of pixels, "
                        "over the limit of %d for all together "
                        "(--max-bulk-bytes); lower n",
                        n, each, limits.max_bulk_bytes)));
}

absl::Status StartCompletion(FrontState& state, BulkBudget& budget,
                             http::Exchange& exchange, const http::Body& body,
                             absl::StatusOr<CompletionRequest> parsed) {
  RETURN_IF_ERROR(parsed.status());
  const auto request = std::make_shared<CompletionRequest>(*std::move(parsed));
  ASSIGN_OR_RETURN(const auto model, state.models.Find(request->model));
  RETURN_IF_ERROR(CheckPixelsOfChoices(*request, model->BytesPerImage(),
                                       state.limits.request));
  ASSIGN_OR_RETURN(auto admitted,
                   state.admission.Admit(request->num_choices()));
  const auto ticket = std::make_shared<Admission::Ticket>(std::move(admitted));
  // Each choice gets a copy of its prompt and of the options.
  constexpr size_t kBytesPerChoice = 1 << 10;
  exchange.Compute(
      request->num_choices() * (body->size() + kBytesPerChoice),
      [request, model, ticket, body] {
        return std::make_shared<Completion>(*request, *model,
                                            std::move(*ticket));
      },
      [&exchange, &budget](const std::shared_ptr<Completion>& completion) {
        exchange.Keep(completion);
        completion->Run(exchange, budget);
      });
  return absl::OkStatus();
}

}  // namespace

void Complete(CompletionKind kind, FrontState& state, BulkBudget& budget,
              http::Exchange& exchange, const http::Body& body,
              const std::string& request_id) {
  exchange.Compute(
      body->size(),
      [kind, body, &limits = state.limits] {
        return ParseCompletionRequest(kind, *body, limits);
      },
      [&state, &budget, &exchange, body,
       request_id](absl::StatusOr<CompletionRequest> request) {
        if (request.ok()) request->options.request_id = request_id;
        const absl::Status started =
            StartCompletion(state, budget, exchange, body, std::move(request));
        if (started.ok()) return;
        CountRefusal(started);
        exchange.Fail(started);
      });
}

}  // namespace lockstep::openai
