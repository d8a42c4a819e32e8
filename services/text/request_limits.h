#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_LIMITS_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace lockstep {

// Of messages, of tools and of tool calls in a request, each.
inline constexpr int kMaxConversationItems = 65'536;

// Over all the messages of a request. The pixels are those of the files.
inline constexpr size_t kMaxRequestImages = 64;
inline constexpr int64_t kMaxRequestPixels = int64_t{1} << 28;

// The most ids that a request may bias and suppress together.
inline constexpr size_t kMaxBiasedTokens = 16384;

// Of the calls in each queue that leads to the tokenizer.
inline constexpr size_t kMaxWaitingBytes = 128 << 20;

// What one model takes. Each field mirrors the flag of the same name, and
// errors cite that flag.
struct RequestLimits {
  int max_prompts = 1024;  // In one call.
  int max_stop_strings = 64;
  int max_stop_string_bytes = 1024;  // Each.
  // Of JSON in a request: a body, a tool's schema, a call's arguments.
  int max_json_depth = 64;
  // Logits, attention snapshots and prompt logprobs that have been asked for
  // and that their readers still hold, over all calls. So too the pieces of a
  // long text, a batch's answers past the length of a stream's buffer, the
  // copies of large options, and the resized pixels of images.
  int64_t max_bulk_bytes = int64_t{512} << 20;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_LIMITS_H_
