#ifndef LOCKSTEP_CORE_OPTIONS_H_
#define LOCKSTEP_CORE_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/token.h"

namespace lockstep {

// What becomes of a reasoning model's thoughts and their markers.
enum class Thinking : uint8_t {
  kShow,     // They stay in the text.
  kHide,     // They are left out.
  kCapture,  // The thoughts are delivered apart, as `reasoning`.
};

// A function that the model may call.
struct Tool {
  std::string name;
  std::string description;
  std::string parameters_json;  // A JSON Schema object, or empty.
};

enum class ToolUse : uint8_t {
  kAuto,       // The model may make any number of calls.
  kNone,       // The template shows the tools, but all of the answer is text.
  kAtMostOne,  // The answer ends with its first call.
};

// protos/lockstep/v1/text_model.proto says more about each field.
//
// An unset `temperature`, `top_k`, `top_p`, `min_p`, `repeat_penalty` or
// `suppress_tokens` takes its value from the model's generation_config.json,
// and is off if that has none. The order is bias, penalties, temperature,
// top-k, top-p, min-p.
struct GenerateOptions {
  // Clamped to the room left in the context. Unset or 0 means all of that room.
  std::optional<int> max_tokens;
  std::optional<float> temperature;  // 0 is greedy.
  std::optional<int> top_k;          // 0 is off.
  std::optional<float> top_p;        // 0, or 1 or more, is off.
  std::optional<uint64_t> seed;      // If unset, one is picked and reported.
  std::vector<TokenId> stop_tokens;  // Besides the model's own.
  std::optional<float> min_p;        // 0 is off.

  // These three count the generated ids, not the prompt's.
  std::optional<float> repeat_penalty;  // 0 or 1 is off.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<TokenId, float> logit_bias;
  std::optional<std::vector<TokenId>> suppress_tokens;

  std::vector<std::string> stop_strings;  // The text ends before the first.
  int min_tokens = 0;       // Nothing stops the answer before this many.
  bool ignore_eos = false;  // The model's own stop tokens do not stop it.
  // Refuses a `max_tokens` or `min_tokens` that the context would cut short.
  bool require_room = false;

  // If set, tokens have `logprobs`, each with this many alternatives.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  bool logits = false;  // For Classify() alone.
  bool disable_prompt_reuse = false;
  bool trace_token_phases = false;

  Thinking thinking = Thinking::kShow;
  int thinking_budget = 0;  // In tokens. 0 is no limit.

  // The rest goes to the chat template, and is for Chat() alone.
  std::optional<bool> enable_thinking;
  std::vector<Tool> tools;
  ToolUse tool_use = ToolUse::kAuto;
  std::string template_kwargs_json;  // An object of more variables, or empty.

  // Names the request in the logs of the router and the workers.
  std::string request_id;
};

struct TokenizeOptions {
  // For text: whether the tokenizer adds such tokens as a BOS, as in
  // Generate(). For messages it does so only if this is set to true.
  std::optional<bool> add_special_tokens;
  bool with_pieces = false;

  // The rest is for messages, and is as in GenerateOptions.
  bool add_generation_prompt = true;
  std::optional<bool> enable_thinking;
  std::vector<Tool> tools;
  std::string template_kwargs_json;
};

struct AttentionOptions {
  bool queries = true;  // Keys are always given.
};

// A backend refuses a field that is set and that it cannot honour.
struct LoadOptions {
  std::string backend;     // Empty takes the default backend.
  int context_length = 0;  // 0 takes the model's own.
  int threads = 0;         // 0 takes the usable cores.
  std::string address;     // The router of the `remote` backend.
  // How many generations run at once, while others wait. 0 suits the device.
  int parallel_slots = 0;

  // For the `remote` backend too.
  std::string api_key;
  bool tls = false;
  std::string tls_ca_file;  // Implies `tls`. Empty trusts the system's roots.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_OPTIONS_H_
