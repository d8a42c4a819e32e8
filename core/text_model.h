#ifndef LOCKSTEP_CORE_TEXT_MODEL_H_
#define LOCKSTEP_CORE_TEXT_MODEL_H_

#include <string>
#include <variant>
#include <vector>

#include "core/options.h"
#include "core/token.h"
#include "core/token_stream.h"

namespace lockstep {

// Text, to which the tokenizer adds its special tokens, or ids used as given.
using Prompt = std::variant<std::string, std::vector<TokenId>>;

// One turn of a conversation.
struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  // Encoded image files. They are refused unless the model `accepts_images`.
  std::vector<std::string> images;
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
};

// A loaded language model. Thread-safe: any number of generations may run at
// once. Destroying it frees what it holds and ends its open streams with
// Unavailable.
//
// Generate() and Chat() return at once, and every error is the stream's Err():
// InvalidArgument for a bad request, FailedPrecondition if the model lacks a
// tokenizer or chat template, ResourceExhausted past a limit, and Unavailable
// if the workers are lost.
class TextModel {
 public:
  virtual ~TextModel() = default;

  // Continues `prompt`, with no chat template.
  virtual TokenStream Generate(Prompt prompt, GenerateOptions options) = 0;

  // Answers `messages`, rendered by the model's chat template.
  virtual TokenStream Chat(std::vector<Message> messages,
                           GenerateOptions options) = 0;

  virtual const ModelInfo& Info() const = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TEXT_MODEL_H_
