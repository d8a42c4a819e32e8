#ifndef LOCKSTEP_CORE_ENGINE_H_
#define LOCKSTEP_CORE_ENGINE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/attention_snapshot.h"
#include "core/image.h"
#include "core/sampling_params.h"
#include "core/token.h"

namespace lockstep {

// Names a request within one EngineSession. The caller picks it.
using RequestId = uint64_t;

// What an engine serves. It is fixed for the engine's life.
struct EngineInfo {
  std::string model_name;  // The hub id, or the folder's name.
  std::string model_type;  // From config.json, such as "llama".
  std::string device;      // Such as "cpu".
  // Engines with equal fingerprints give the same bits for the same tokens. It
  // samples the weights, so it is no checksum.
  std::string fingerprint;
  int vocab_size = 0;
  int num_layers = 0;
  int hidden_size = 0;
  int context_length = 0;  // The most tokens of prompt plus output.
  int tensor_parallel_size = 1;
  std::vector<TokenId> eos_tokens;  // From config.json.
  int num_query_heads = 0;
  int num_kv_heads = 0;
  int head_dim = 0;
  std::optional<ImageFormat> image_format;  // Set if the model takes images.
  int num_recurrent_layers = 0;  // Those of `num_layers` that have no keys.
  int quant_bits = 0;  // These two are 0 for weights that are not quantized.
  int quant_group = 0;

  int layers_with_keys() const { return num_layers - num_recurrent_layers; }
};

// The model's files that the text layer needs, as UTF-8. An absent file is
// empty. They travel with the engine, so a router needs no model folder.
struct TextAssets {
  std::string tokenizer_json;
  std::string tokenizer_config_json;
  std::string special_tokens_map_json;
  std::string chat_template_jinja;
  std::string generation_config_json;
  // The rest is set only where there is no tokenizer.json.
  std::string tokenizer_model;  // A SentencePiece model, as bytes.
  std::string added_tokens_json;
  std::string tokenizer_class;  // If set, it overrides tokenizer_config.json's.
};

// Added to a token's logit before the penalties. -infinity bans the token.
struct TokenBias {
  TokenId token = 0;
  float bias = 0;

  bool operator==(const TokenBias&) const = default;
};

// Caps the generated tokens that stand between `open` and `close`, over all
// such spans. The two markers do not count. Once the cap is reached within a
// span, `close` comes next, whatever the logits say.
struct ThinkingBudget {
  TokenId open = 0;
  TokenId close = 0;
  int tokens = 0;            // 0 is no cap.
  bool starts_open = false;  // Whether the prompt ends within a span.
  // The tags of a tool call, within which `open` is only quoted. -1 is none.
  TokenId call_open = -1;
  TokenId call_close = -1;
};

enum class AttentionParts : uint8_t { kNone, kKeys, kKeysAndQueries };

// The most alternatives that a token's scores can list.
inline constexpr int kMaxTopLogprobs = 20;

struct EngineRequest {
  std::vector<TokenId> prompt;
  // Tokens that an earlier attempt emitted. The engine continues after them as
  // if it had drawn them itself; they count towards `max_tokens`.
  std::vector<TokenId> generated;
  SamplingParams sampling;
  // 0 means up to the context. It is clamped to the room left there.
  int max_tokens = 0;
  // Each is emitted, then ends the request. The engine adds none of its own.
  std::vector<TokenId> stop_tokens;
  bool use_prefix_cache = true;
  // Attaches to each token the model's logits, before any bias or penalty.
  bool want_logits = false;

  std::vector<TokenBias> logit_bias;  // No token twice.
  int min_tokens = 0;  // `stop_tokens` are banned until this many are out.
  ThinkingBudget thinking;
  // If set, tokens are scored, each with this many alternatives.
  std::optional<int> logprobs;
  // These two have the whole prompt computed, whatever the prefix cache holds.
  // `generated` must be empty.
  std::optional<int> prompt_logprobs;
  AttentionParts attention = AttentionParts::kNone;
  bool want_step_times = false;

  std::string log_id;  // Names the client's request in the log.
  // Its last replica was lost or left, so it goes ahead of those that are new.
  bool moved = false;

  std::vector<PromptImage> images;  // In the order of their positions.

  // Makes this the request that continues after `token`. What comes only with a
  // first token is no longer asked for.
  void Advance(TokenId token) {
    generated.push_back(token);
    prompt_logprobs.reset();
    attention = AttentionParts::kNone;
  }
};

using RequestBatch = std::vector<std::pair<RequestId, EngineRequest>>;

// How busy an engine is, over all its sessions.
struct EngineLoad {
  int running = 0;
  int waiting = 0;
  int max_running = 0;
  int max_waiting = 0;
  int64_t held_pages = 0;  // Of the KV cache. Cached pages do not count.
  int64_t pages = 0;
  int page_tokens = 0;
  // Rises with each step, and several times a second while the engine is idle.
  int64_t turns = 0;

  // Makes this the load of both engines together.
  void Add(const EngineLoad& other);
};

// The log-softmax of the model's logits, before any bias, penalty or
// temperature, at one position.
struct TokenScores {
  struct Entry {
    TokenId token = 0;
    float logprob = 0;

    bool operator==(const Entry&) const = default;
  };

  float logprob = 0;       // Of the token that stands there.
  std::vector<Entry> top;  // The likeliest first, and of a tie the lowest id.

  bool operator==(const TokenScores&) const = default;
};

// Where the engine's thread spent the step that drew a token.
struct StepTimes {
  std::chrono::nanoseconds schedule{};  // Taking requests in, and planning.
  std::chrono::nanoseconds compute{};   // Issuing the step, and awaiting it.
};

// Device memory over all ranks: weights, buffers, and the KV pages that
// requests hold.
struct MemoryReading {
  int64_t peak_bytes = 0;    // The most while the request was open.
  int64_t active_bytes = 0;  // At its last step.
};

// One token of a request, or its failure.
struct EngineOutput {
  RequestId id = 0;
  // An error ends the request and carries no token.
  absl::Status status;
  TokenId token = 0;
  int position = 0;  // The token's index in prompt plus output.
  std::optional<FinishReason> finish_reason;  // Set on the last token.
  int cached_tokens = 0;  // Prompt tokens that the prefix cache supplied.
  std::vector<float> logits;

  std::optional<TokenScores> scores;
  bool forced = false;  // Whether the thinking budget chose the token.
  StepTimes step_times;
  // Set on every token, since the text layer may end a request at any.
  MemoryReading memory;
  // These two come with the first token. The scores start at the prompt's
  // second token.
  std::vector<TokenScores> prompt_scores;
  std::shared_ptr<AttentionSnapshot> attention;

  bool ends_request() const { return !status.ok() || finish_reason; }
};

// Receives all that one step produced for a session. Calls come one at a time
// on an engine thread, never from inside Submit() or Cancel(). The callback may
// call those two. It must not block, nor destroy its session.
using OutputCallback = std::function<void(std::vector<EngineOutput>)>;

// One client's connection to an engine. Thread-safe. Destroying it cancels its
// requests and waits for a running callback; none follows.
class EngineSession {
 public:
  virtual ~EngineSession() = default;

  // Never blocks. Unless it is cancelled, the request ends with exactly one
  // output for which ends_request() holds. Errors: InvalidArgument for a bad
  // request, ResourceExhausted for a full queue, Unavailable for a lost engine.
  // `id` must differ from that of every earlier request of the session.
  void Submit(RequestId id, EngineRequest request);

  // As Submit(), but they reach the scheduler together, and so share steps.
  virtual void SubmitAll(RequestBatch requests) = 0;

  // Stops the work within a step or two; outputs already on their way may still
  // arrive. An unknown or finished `id` is ignored.
  virtual void Cancel(RequestId id) = 0;
};

// A model that takes token ids and gives token ids. Thread-safe. It must
// outlive its sessions.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const EngineInfo& info() const = 0;
  // As of the last step. It does not wait for the one that runs.
  virtual EngineLoad load() const { return {}; }
  virtual absl::StatusOr<TextAssets> ReadTextAssets() const = 0;
  virtual std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_ENGINE_H_
