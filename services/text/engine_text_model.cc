#include "services/text/engine_text_model.h"

#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>

#include "core/status_macros.h"
#include "core/token_channel.h"
#include "services/text/batch.h"
#include "services/text/call_work.h"
#include "services/text/callback_scope.h"
#include "services/text/gateway_series.h"
#include "services/text/prompt_images.h"
#include "services/text/request_error.h"
#include "services/text/request_runner.h"
#include "services/text/request_size.h"

namespace lockstep {
namespace {

ModelInfo Describe(const EngineInfo& engine) {
  return {.name = engine.model_name,
          .model_type = engine.model_type,
          .vocab_size = engine.vocab_size,
          .num_layers = engine.num_layers,
          .hidden_size = engine.hidden_size,
          .context_length = engine.context_length,
          .accepts_images = engine.image_format.has_value(),
          .device = engine.device,
          .tensor_parallel_size = engine.tensor_parallel_size,
          .fingerprint = engine.fingerprint,
          .num_query_heads = engine.num_query_heads,
          .num_kv_heads = engine.num_kv_heads,
          .head_dim = engine.head_dim,
          .quant_bits = engine.quant_bits,
          .quant_group = engine.quant_group};
}

class EngineTextModelImpl final : public EngineTextModel {
 public:
  EngineTextModelImpl(std::shared_ptr<Engine> engine, ModelText text,
                      const RequestLimits& limits, SeriesNames names)
      : engine_(engine.get()),
        info_(Describe(engine->info())),
        support_(text.Support()),
        checker_(engine->info(), limits),
        ledger_(std::make_shared<RequestLedger>(info_.name, names)),
        bulk_(limits.max_bulk_bytes) {
    if (names == SeriesNames::kOwnAndVllm) gateway_series_.emplace(*engine);
    RequestBuilder builder(engine->info(), std::move(text), checker_);
    runner_ =
        std::make_unique<RequestRunner>(std::move(engine), std::move(builder));
  }

  ~EngineTextModelImpl() override { Close().IgnoreError(); }

  TokenStream Generate(Prompt prompt, GenerateOptions options) override {
    absl::Status checked = checker_.CheckOptions(options, Method::kGenerate);
    checked.Update(checker_.CheckPrompt(prompt));
    return StartStream(checked, {std::move(prompt), std::move(options)});
  }

  TokenStream Chat(std::vector<Message> messages,
                   GenerateOptions options) override {
    const absl::Status checked = checker_.CheckChat(messages, options);
    return StartStream(checked, {std::move(messages), std::move(options)});
  }

  Pending<std::vector<Classification>> StartClassify(
      std::vector<Prompt> prompts, GenerateOptions options) override {
    using Logits = std::vector<std::vector<float>>;
    const auto logits = std::make_shared<Logits>(prompts.size());
    return StartBatch<std::vector<Classification>>(
        {.prompts = std::move(prompts),
         .options = std::move(options),
         .method = Method::kClassify,
         .take_bulk =
             [logits](size_t index, EngineOutput& output) {
               (*logits)[index] = std::move(output.logits);
             }},
        [logits](std::vector<BatchResult> answers) {
          std::vector<Classification> results;
          results.reserve(answers.size());
          for (size_t i = 0; i < answers.size(); ++i) {
            results.push_back({std::move(answers[i].tokens.front()),
                               std::move((*logits)[i])});
          }
          return results;
        });
  }

  Pending<std::vector<BatchResult>> StartBatchGenerate(
      std::vector<Prompt> prompts, GenerateOptions options) override {
    return StartBatch<std::vector<BatchResult>>(
        {.prompts = std::move(prompts), .options = std::move(options)},
        [](std::vector<BatchResult> answers) { return answers; });
  }

  // A snapshot comes with the token that follows the prompt.
  Pending<AttentionSnapshot> StartInspectAttention(
      Prompt prompt, AttentionOptions options) override {
    const auto taken = std::make_shared<std::shared_ptr<AttentionSnapshot>>();
    BatchCall call = {
        .options = {.temperature = 0},
        .method = Method::kClassify,
        .attention = options.queries ? AttentionParts::kKeysAndQueries
                                     : AttentionParts::kKeys,
        .take_bulk = [taken](size_t /*index*/, EngineOutput& output) {
          *taken = std::move(output.attention);
        }};
    call.prompts.push_back(std::move(prompt));
    return StartBatch<AttentionSnapshot>(
        std::move(call),
        [taken](const auto& /*answers*/) -> absl::StatusOr<AttentionSnapshot> {
          if (*taken != nullptr) return std::move(**taken);
          return absl::InternalError("the engine gave no attention snapshot");
        });
  }

  Pending<Tokenization> StartTokenize(TokenizeInput input,
                                      TokenizeOptions options) override {
    const absl::Status checked = checker_.CheckTokenize(input, options);
    const size_t bytes = ByteSize(input, options);
    return StartTextCall<Tokenization>(
        checked, bytes,
        [input = std::move(input), options = std::move(options)](
            const RequestBuilder& builder, const BulkBudget::Account& account) {
          return builder.Tokenize(input, options, account);
        });
  }

  Pending<std::string> StartDetokenize(std::vector<TokenId> ids,
                                       bool skip_special_tokens) override {
    const absl::Status checked = checker_.CheckDetokenize(ids);
    const size_t bytes = kRequestOverheadBytes + (ids.size() * sizeof(TokenId));
    return StartTextCall<std::string>(
        checked, bytes,
        [ids = std::move(ids), skip_special_tokens](
            const RequestBuilder& builder, const auto& /*account*/) {
          return builder.Detokenize(ids, skip_special_tokens);
        });
  }

  absl::StatusOr<std::vector<Classification>> Classify(
      const std::vector<Prompt>& prompts,
      const GenerateOptions& options) override {
    return StartClassify(prompts, options).Take();
  }

  absl::StatusOr<std::vector<BatchResult>> BatchGenerate(
      const std::vector<Prompt>& prompts,
      const GenerateOptions& options) override {
    return StartBatchGenerate(prompts, options).Take();
  }

  absl::StatusOr<AttentionSnapshot> InspectAttention(
      const Prompt& prompt, const AttentionOptions& options) override {
    return StartInspectAttention(prompt, options).Take();
  }

  absl::StatusOr<Tokenization> Tokenize(
      const TokenizeInput& input, const TokenizeOptions& options) override {
    return StartTokenize(input, options).Take();
  }

  absl::StatusOr<std::string> Detokenize(const std::vector<TokenId>& ids,
                                         bool skip_special_tokens) override {
    return StartDetokenize(ids, skip_special_tokens).Take();
  }

  const ModelInfo& Info() const override { return info_; }
  TextSupport Support() const override { return support_; }
  int64_t BytesPerImage() const override {
    const auto& format = engine_->info().image_format;
    return format ? PixelBytes(*format) : 0;
  }

  absl::StatusOr<ModelMetrics> Metrics() const override {
    RETURN_IF_ERROR(CheckOpen());
    return ledger_->Read();
  }

  absl::Status Close() override {
    if (CallbackScope::IsActive(engine_)) {
      // A Close() that is under way waits for this very callback.
      if (!CheckOpen().ok()) return absl::OkStatus();
      return absl::FailedPreconditionError(
          "a model cannot be closed from a callback that it runs");
    }
    const CallbackScope scope(engine_);
    // A second caller waits until the first has freed the engine.
    const std::lock_guard closing(close_mutex_);
    std::unique_lock lock(mutex_);
    std::unique_ptr<RequestRunner> runner = std::move(runner_);
    // Readers' callbacks run as it goes, and they may call this model.
    lock.unlock();
    gateway_series_.reset();
    runner.reset();
    ledger_->DropSeries();
    return absl::OkStatus();
  }

 private:
  absl::Status CheckOpen() const {
    const std::lock_guard lock(mutex_);
    return runner_ == nullptr ? ModelClosedError() : absl::OkStatus();
  }

  // Queues `task`, or else fails it at once, as when `checked` is an error.
  void Post(const absl::Status& checked, size_t bytes,
            RequestRunner::Task task) {
    const auto fail = task.fail;
    std::unique_lock lock(mutex_);
    absl::Status status = runner_ == nullptr ? ModelClosedError() : checked;
    if (status.ok()) status = runner_->Post(bytes, std::move(task));
    lock.unlock();
    if (!status.ok()) fail(status);
  }

  TokenStream StartStream(const absl::Status& checked, StreamCall call) {
    const OpenRequest open =
        ledger_->Open(/*whole_call=*/true, call.options.request_id);
    const size_t bytes =
        std::visit([](const auto& input) { return ByteSize(input); },
                   call.input) +
        ByteSize(call.options, 1);
    const auto* messages = std::get_if<std::vector<Message>>(&call.input);
    const bool has_images = messages != nullptr && CountImages(*messages) > 0;
    Post(checked, bytes,
         {[call = std::move(call), open,
           account = bulk_.Open(*open.channel)](RequestRunner& runner) {
            return RunStreamCall(call, open, account, runner);
          },
          std::bind_front(&TokenChannel::Fail, open.channel), has_images});
    return TokenStream(open.channel);
  }

  // What fails all of a call before it has any requests.
  absl::Status Admit(const BatchCall& call,
                     const BulkBudget::Account& account) const {
    RETURN_IF_ERROR(CheckOpen());
    RETURN_IF_ERROR(checker_.CheckPromptCount(call.prompts.size()));
    RETURN_IF_ERROR(checker_.CheckOptions(call.options, call.method));
    if (!call.options.logits) return absl::OkStatus();
    const int64_t values = std::ssize(call.prompts) * info_.vocab_size;
    return Blame("logits",
                 account.Charge(values * int64_t{sizeof(float)}, "the logits"));
  }

  // `convert` makes the call's result of its answers.
  template <typename T, typename Convert>
  Pending<T> StartBatch(BatchCall call, const Convert& convert) {
    const auto slot = std::make_shared<ResultSlot<T>>();
    const BulkBudget::Account account = bulk_.Open(*slot);
    if (const absl::Status admitted = Admit(call, account); !admitted.ok()) {
      ledger_->CountRefused(call.prompts.size(), admitted,
                            call.options.request_id);
      slot->Set(admitted);
      return Pending<T>(slot);
    }
    const std::shared_ptr<Batch> batch = Batch::Open(
        call.prompts.size(), call.options.request_id,
        call.method == Method::kClassify ? Batch::Failure::kFailsAll
                                         : Batch::Failure::kAlone,
        ledger_, account,
        [slot, convert](absl::StatusOr<std::vector<BatchResult>> answers) {
          slot->Set(answers.ok()
                        ? absl::StatusOr<T>(convert(*std::move(answers)))
                        : answers.status());
        });
    slot->OnCancel([batch] {
      batch->Abort(absl::CancelledError("the call was cancelled"));
    });
    PostBatch(std::move(call), batch, account);
    return Pending<T>(slot);
  }

  void PostBatch(BatchCall call, const std::shared_ptr<Batch>& batch,
                 const BulkBudget::Account& account) {
    size_t bytes = ByteSize(call.options, call.prompts.size());
    size_t refused = 0;
    for (size_t i = 0; i < call.prompts.size(); ++i) {
      const absl::Status checked = checker_.CheckPrompt(call.prompts[i]);
      if (!checked.ok()) {
        batch->request(i).channel->Fail(checked);
        call.prompts[i] = std::vector<TokenId>();
        ++refused;
      }
      bytes += ByteSize(call.prompts[i]);
    }
    if (refused == call.prompts.size()) return;
    Post(absl::OkStatus(), bytes,
         {[call = std::move(call), batch, account](RequestRunner& runner) {
            return RunBatchCall(call, *batch, account, runner);
          },
          std::bind_front(&Batch::Abort, batch)});
  }

  // A call that needs the tokenizer, and not the engine.
  template <typename T, typename Compute>
  Pending<T> StartTextCall(const absl::Status& checked, size_t bytes,
                           Compute compute) {
    const auto slot = std::make_shared<ResultSlot<T>>();
    Post(checked, bytes,
         {[slot, account = bulk_.Open(*slot),
           compute = std::move(compute)](RequestRunner& runner) {
            if (!slot->ended()) slot->Set(compute(runner.builder(), account));
            return absl::OkStatus();
          },
          [slot](const absl::Status& error) { slot->Set(error); }});
    return Pending<T>(slot);
  }

  const Engine* const engine_;  // Names this model's CallbackScopes.
  const ModelInfo info_;
  const TextSupport support_;
  const RequestChecker checker_;
  const std::shared_ptr<RequestLedger> ledger_;
  BulkBudget bulk_;

  std::mutex close_mutex_;
  std::optional<GatewaySeries> gateway_series_;  // Guarded by close_mutex_.
  mutable std::mutex mutex_;
  std::unique_ptr<RequestRunner> runner_;  // Null once closed.
};

}  // namespace

absl::StatusOr<std::unique_ptr<EngineTextModel>> MakeTextModel(
    std::shared_ptr<Engine> engine, const RequestLimits& limits,
    SeriesNames names) {
  ASSIGN_OR_RETURN(const TextAssets assets, engine->ReadTextAssets());
  ASSIGN_OR_RETURN(ModelText text, ModelText::Load(engine->info(), assets));
  return std::make_unique<EngineTextModelImpl>(std::move(engine),
                                               std::move(text), limits, names);
}

}  // namespace lockstep
