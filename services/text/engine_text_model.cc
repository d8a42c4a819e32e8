#include "services/text/engine_text_model.h"

#include <atomic>
#include <utility>

#include "core/status_macros.h"
#include "core/token_channel.h"
#include "services/text/dispatcher.h"
#include "services/text/generation.h"
#include "services/text/request_builder.h"
#include "services/text/task_queue.h"

namespace lockstep {
namespace {

// Input up to this size is tokenized within a few milliseconds.
constexpr size_t kShortInputBytes = 16 << 10;
constexpr size_t kMaxWaitingBytes = 128 << 20;
// Roughly what a waiting request holds besides its input.
constexpr size_t kRequestOverheadBytes = 1 << 10;

ModelInfo Describe(const EngineInfo& engine) {
  return {.name = engine.model_name,
          .model_type = engine.model_type,
          .vocab_size = engine.vocab_size,
          .num_layers = engine.num_layers,
          .hidden_size = engine.hidden_size,
          .context_length = engine.context_length,
          .device = engine.device,
          .tensor_parallel_size = engine.tensor_parallel_size,
          .fingerprint = engine.fingerprint};
}

class EngineTextModelImpl final : public EngineTextModel {
 public:
  EngineTextModelImpl(std::shared_ptr<Engine> engine, RequestBuilder builder)
      : engine_(std::move(engine)),
        info_(Describe(engine_->info())),
        builder_(std::move(builder)),
        dispatcher_(std::make_shared<Dispatcher>(*engine_)) {}

  ~EngineTextModelImpl() override {
    closed_ = true;
    dispatcher_->Close();
  }

  TokenStream Generate(Prompt prompt, GenerateOptions options) override {
    return Enqueue(std::move(prompt), std::move(options));
  }

  TokenStream Chat(std::vector<Message> messages,
                   GenerateOptions options) override {
    return Enqueue(std::move(messages), std::move(options));
  }

  const ModelInfo& Info() const override { return info_; }
  TextSupport Support() const override { return builder_.Support(); }

  Pending<std::vector<Classification>> StartClassify(std::vector<Prompt>,
                                                     GenerateOptions) override {
    return Missing<std::vector<Classification>>();
  }
  Pending<std::vector<BatchResult>> StartBatchGenerate(
      std::vector<Prompt>, GenerateOptions) override {
    return Missing<std::vector<BatchResult>>();
  }
  Pending<AttentionSnapshot> StartInspectAttention(Prompt,
                                                   AttentionOptions) override {
    return Missing<AttentionSnapshot>();
  }
  Pending<Tokenization> StartTokenize(TokenizeInput, TokenizeOptions) override {
    return Missing<Tokenization>();
  }
  Pending<std::string> StartDetokenize(std::vector<TokenId>, bool) override {
    return Missing<std::string>();
  }

 private:
  template <typename T>
  static Pending<T> Missing() {
    const auto slot = std::make_shared<ResultSlot<T>>();
    slot->Set(absl::UnimplementedError("not implemented"));
    return Pending<T>(slot);
  }

  template <typename Input>
  TokenStream Enqueue(Input input, GenerateOptions options) {
    const auto channel = std::make_shared<TokenChannel>();
    const size_t bytes = ByteSize(input) + kRequestOverheadBytes +
                         (options.stop_tokens.size() * sizeof(TokenId));
    auto task = [this, channel, arrival = Generation::Clock::now(),
                 input = std::move(input), options = std::move(options)] {
      if (closed_) channel->Fail(ModelClosedError());
      if (channel->ended()) return;
      Start(builder_.Build(input, options), arrival, channel);
    };
    TaskQueue& queue = bytes <= kShortInputBytes ? short_inputs_ : long_inputs_;
    if (!queue.Post(bytes, std::move(task))) {
      channel->Fail(Error(absl::StatusCode::kResourceExhausted,
                          "the prompts waiting to be tokenized would pass the "
                          "limit of %d bytes",
                          kMaxWaitingBytes));
    }
    return TokenStream(channel);
  }

  void Start(absl::StatusOr<EngineRequest> request,
             Generation::Clock::time_point arrival,
             const std::shared_ptr<TokenChannel>& channel) {
    if (!request.ok()) {
      channel->Fail(request.status());
      return;
    }
    dispatcher_->Start(Generation(*std::move(request), builder_.tokenizer(),
                                  info_.fingerprint, arrival),
                       channel);
  }

  const std::shared_ptr<Engine> engine_;
  const ModelInfo info_;
  const RequestBuilder builder_;
  const std::shared_ptr<Dispatcher> dispatcher_;
  std::atomic<bool> closed_ = false;
  // Tokenizing stays off the callers' threads and the engine's, and a short
  // prompt never waits behind a long one. Last, since tasks use the rest.
  TaskQueue short_inputs_{kMaxWaitingBytes};
  TaskQueue long_inputs_{kMaxWaitingBytes};
};

}  // namespace

absl::StatusOr<std::unique_ptr<EngineTextModel>> MakeTextModel(
    std::shared_ptr<Engine> engine, const RequestLimits& /*limits*/) {
  ASSIGN_OR_RETURN(const TextAssets assets, engine->ReadTextAssets());
  ASSIGN_OR_RETURN(RequestBuilder builder,
                   RequestBuilder::Load(engine->info(), assets));
  return std::make_unique<EngineTextModelImpl>(std::move(engine),
                                               std::move(builder));
}

}  // namespace lockstep
