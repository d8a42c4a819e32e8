#ifndef LOCKSTEP_TESTS_SUPPORT_SCRIPTED_ENGINE_H_
#define LOCKSTEP_TESTS_SUPPORT_SCRIPTED_ENGINE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/engine.h"
#include "core/logging.h"

namespace lockstep::testing {

// An engine with one session, whose part the test plays: it waits for requests
// and emits the tokens that it chooses, on its own thread.
class ScriptedEngine final : public Engine {
 public:
  struct Submission {
    RequestId id;
    EngineRequest request;
  };

  // The ids of the tokenizer in `assets`. kLead and kTrail spell "é".
  enum : TokenId { kBos, kEos, kEndOfTurn, kA, kB, kC, kLead, kTrail };

  // A test may change these before it uses the engine.
  EngineInfo engine_info = {.model_name = "scripted",
                            .model_type = "llama",
                            .device = "cpu",
                            .fingerprint = "print",
                            .vocab_size = 12,
                            .num_layers = 3,
                            .hidden_size = 20,
                            .context_length = 16,
                            .tensor_parallel_size = 5};
  TextAssets assets = {
      .tokenizer_json = R"({
    "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                     {"id": 1, "content": "</s>", "special": true},
                     {"id": 2, "content": "<eot>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {
      "type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [], "vocab": {
      "<s>": 0, "</s>": 1, "<eot>": 2, "a": 3, "b": 4, "c": 5, "Ã": 6, "©": 7}}
  })",
      .tokenizer_config_json = R"({"bos_token": "<s>", "eos_token": "</s>"})",
      .chat_template_jinja =
          "{{ bos_token }}{% for m in messages %}"
          "{{ m.content }}<eot>{% endfor %}"
          "{% if add_generation_prompt %}c{% endif %}"};

  const EngineInfo& info() const override { return engine_info; }
  absl::StatusOr<TextAssets> ReadTextAssets() const override { return assets; }
  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    on_outputs_ = std::move(on_outputs);
    return std::make_unique<Session>(*this);
  }

  Submission WaitForRequest() {
    std::unique_lock lock(mutex_);
    CHECK(changed_.wait_for(lock, kHangGuard,
                            [this] { return !submitted_.empty(); }));
    Submission next = std::move(submitted_.front());
    submitted_.pop_front();
    return next;
  }

  bool WaitForCancel(RequestId id) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kHangGuard,
                             [&] { return cancelled_.contains(id); });
  }

  bool WasCancelled(RequestId id) {
    const std::lock_guard lock(mutex_);
    return cancelled_.contains(id);
  }

  // One step for each token. `finish` goes with the last.
  void Emit(RequestId id, const std::vector<TokenId>& tokens,
            std::optional<FinishReason> finish = std::nullopt) {
    for (const TokenId& token : tokens) {
      on_outputs_(
          {{.id = id,
            .token = token,
            .position = Advance(id, 1),
            .finish_reason = &token == &tokens.back() ? finish : std::nullopt,
            .cached_tokens = 1}});
    }
  }

  // Moves the position of the request's next token, and returns the old one.
  int Advance(RequestId id, int tokens) {
    const std::lock_guard lock(mutex_);
    int& position = positions_[id];
    return std::exchange(position, position + tokens);
  }

  // An output of the test's own making.
  void Send(EngineOutput output) { on_outputs_({std::move(output)}); }

  void SendTogether(std::vector<EngineOutput> outputs) {
    on_outputs_(std::move(outputs));
  }

  // The most requests that have come in one SubmitAll().
  size_t LargestSubmission() const { return largest_submission_; }

  void Fail(RequestId id, absl::Status error) {
    on_outputs_({{.id = id, .status = std::move(error)}});
  }

 private:
  static constexpr std::chrono::seconds kHangGuard{60};

  class Session final : public EngineSession {
   public:
    explicit Session(ScriptedEngine& engine) : engine_(engine) {}

    void SubmitAll(RequestBatch requests) override {
      if (requests.size() > engine_.largest_submission_) {
        engine_.largest_submission_ = requests.size();
      }
      const std::lock_guard lock(engine_.mutex_);
      for (auto& [id, request] : requests) {
        engine_.positions_[id] =
            static_cast<int>(request.prompt.size() + request.generated.size());
        engine_.submitted_.push_back({id, std::move(request)});
      }
      engine_.changed_.notify_all();
    }

    void Cancel(RequestId id) override {
      const std::lock_guard lock(engine_.mutex_);
      engine_.cancelled_.insert(id);
      engine_.changed_.notify_all();
    }

   private:
    ScriptedEngine& engine_;
  };

  OutputCallback on_outputs_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Submission> submitted_;
  std::map<RequestId, int> positions_;
  std::set<RequestId> cancelled_;
  std::atomic<size_t> largest_submission_ = 0;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SUPPORT_SCRIPTED_ENGINE_H_
