#ifndef LOCKSTEP_CORE_TEXT_MODEL_H_
#define LOCKSTEP_CORE_TEXT_MODEL_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/attention_snapshot.h"
#include "core/metrics.h"
#include "core/options.h"
#include "core/stream_chunk.h"
#include "core/token.h"
#include "core/token_stream.h"

namespace lockstep {

// Text, to which the tokenizer adds its special tokens, or ids used as given.
using Prompt = std::variant<std::string, std::vector<TokenId>>;

// One turn of a conversation.
struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  // PNG or JPEG files. They are refused unless the model `accepts_images`.
  std::vector<std::string> images;

  std::string reasoning;             // The assistant's thoughts in that turn.
  std::vector<ToolCall> tool_calls;  // Those that the assistant made.
  std::string tool_call_id;          // The call that a "tool" turn answers.
  std::string name;                  // Who speaks, for a template that asks.

  // For each of `images`, the bytes of `content` that come before it. If this
  // is empty, they all come before the text.
  std::vector<uint32_t> image_offsets;
};

struct ModelInfo {
  std::string name;        // The hub id, or the folder's name.
  std::string model_type;  // From config.json, such as "llama".
  int vocab_size = 0;
  int num_layers = 0;
  int hidden_size = 0;
  int context_length = 0;  // The most tokens of prompt plus answer.
  bool accepts_images = false;
  std::string device;
  int tensor_parallel_size = 1;
  // Equal fingerprints give equal tokens for the same request and seed.
  std::string fingerprint;
  int num_query_heads = 0;
  int num_kv_heads = 0;
  int head_dim = 0;
  int quant_bits = 0;  // These two are 0 for weights that are not quantized.
  int quant_group = 0;
};

// The token that follows a prompt.
struct Classification {
  Token token;
  std::vector<float> logits;  // The model's own, with `options.logits`.
};

// A whole answer. It always has an `outcome`, which holds the prompt's error.
using BatchResult = StreamChunk;

// Text, or a conversation for the chat template to render.
using TokenizeInput = std::variant<std::string, std::vector<Message>>;

struct Tokenization {
  std::vector<TokenId> ids;
  std::vector<std::string> pieces;  // With `with_pieces`; see Candidate.
};

// A loaded language model. Thread-safe: any number of generations may run at
// once. Destroying it frees what it holds and ends its open streams with
// Unavailable.
//
// Generate() and Chat() return at once, and every error is the stream's Err():
// InvalidArgument for a bad request, FailedPrecondition if the model lacks a
// tokenizer or chat template, ResourceExhausted past a limit, and Unavailable
// if the workers are lost. The other methods block, and return those errors. A
// backend that lacks one of them answers Unimplemented.
class TextModel {
 public:
  virtual ~TextModel() = default;

  // Continues `prompt`, with no chat template.
  virtual TokenStream Generate(Prompt prompt, GenerateOptions options) = 0;

  // Answers `messages`, rendered by the model's chat template.
  virtual TokenStream Chat(std::vector<Message> messages,
                           GenerateOptions options) = 0;

  virtual const ModelInfo& Info() const = 0;

  // Prefills the prompts together, and draws one token for each. Any failure
  // fails the call.
  virtual absl::StatusOr<std::vector<Classification>> Classify(
      const std::vector<Prompt>& prompts, const GenerateOptions& options);

  // Continues the prompts concurrently. Each gets what Generate() would give
  // it, and fails alone. The call fails only for what all of them share.
  virtual absl::StatusOr<std::vector<BatchResult>> BatchGenerate(
      const std::vector<Prompt>& prompts, const GenerateOptions& options);

  virtual absl::StatusOr<AttentionSnapshot> InspectAttention(
      const Prompt& prompt, const AttentionOptions& options);

  // By default, the ids that Generate() or Chat() would run. They need not fit
  // in the context.
  virtual absl::StatusOr<Tokenization> Tokenize(const TokenizeInput& input,
                                                const TokenizeOptions& options);

  virtual absl::StatusOr<std::string> Detokenize(
      const std::vector<TokenId>& ids, bool skip_special_tokens);

  virtual absl::StatusOr<ModelMetrics> Metrics() const;

  // Frees what the model holds. Open streams end with Unavailable, and so does
  // every later call but Info() and Close().
  virtual absl::Status Close();
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TEXT_MODEL_H_
