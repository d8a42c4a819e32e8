#include <future>
#include <utility>

#include "services/cli/bench/target.h"

namespace lockstep::bench {
namespace {

bool AwaitChunk(TokenStream& stream, Clock::time_point deadline) {
  // The callback may outlive this wait.
  const auto ready = std::make_shared<std::promise<void>>();
  const std::future<void> wait = ready->get_future();
  stream.OnReady([ready] { ready->set_value(); });
  return wait.wait_until(deadline) == std::future_status::ready;
}

class TextModelClient final : public Client {
 public:
  TextModelClient(TextModel& model, const Asking& asking)
      : model_(model), asking_(asking) {}

  Answer Ask(const Prompt& prompt, uint32_t seed) override {
    const Clock::time_point deadline = Clock::now() + asking_.timeout;
    TokenStream stream = Open(prompt, seed);
    Answer answer;
    while (Clock::now() < deadline && AwaitChunk(stream, deadline)) {
      const StreamChunk chunk = stream.Poll();
      if (!chunk.tokens.empty()) answer.arrivals.push_back(Clock::now());
      if (!chunk.outcome) continue;
      answer.status = chunk.outcome->status;
      answer.prompt_tokens = chunk.outcome->metrics.prompt_tokens;
      answer.output_tokens = chunk.outcome->metrics.generated_tokens;
      return answer;
    }
    answer.status = absl::DeadlineExceededError("--request-timeout passed");
    return answer;
  }

 private:
  TokenStream Open(const Prompt& prompt, uint32_t seed) {
    const GenerateOptions options{.max_tokens = asking_.max_tokens,
                                  .temperature = asking_.temperature,
                                  .seed = seed,
                                  .ignore_eos = asking_.ignore_eos};
    if (!asking_.chat) return model_.Generate(prompt, options);
    return model_.Chat({{"user", std::get<std::string>(prompt)}}, options);
  }

  TextModel& model_;
  const Asking asking_;
};

class TextModelTargetImpl final : public Target {
 public:
  TextModelTargetImpl(std::unique_ptr<TextModel> model, const Asking& asking)
      : model_(std::move(model)), asking_(asking) {}

  const std::string& model() const override { return model_->Info().name; }
  std::unique_ptr<Client> NewClient() override {
    return std::make_unique<TextModelClient>(*model_, asking_);
  }

 private:
  const std::unique_ptr<TextModel> model_;
  const Asking asking_;
};

}  // namespace

std::unique_ptr<Target> TextModelTarget(std::unique_ptr<TextModel> model,
                                        const Asking& asking) {
  return std::make_unique<TextModelTargetImpl>(std::move(model), asking);
}

}  // namespace lockstep::bench
