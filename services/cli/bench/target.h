#ifndef LOCKSTEP_SERVICES_CLI_BENCH_TARGET_H_
#define LOCKSTEP_SERVICES_CLI_BENCH_TARGET_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/text_model.h"

namespace lockstep::bench {

using Clock = std::chrono::steady_clock;

// How every request of a run is asked.
struct Asking {
  // Whether the prompt, which must be text, is a user's turn.
  bool chat = false;
  int max_tokens = 0;
  bool ignore_eos = false;
  float temperature = 0;
  std::chrono::milliseconds timeout{};
};

// What the client saw of one streamed answer.
struct Answer {
  absl::Status status;
  std::vector<Clock::time_point> arrivals;  // Of the messages with tokens.
  // The server's own counts, if it gave them.
  std::optional<int> prompt_tokens;
  std::optional<int> output_tokens;
};

// One client of a server, which has one request open at a time.
class Client {
 public:
  virtual ~Client() = default;
  virtual Answer Ask(const Prompt& prompt, uint32_t seed) = 0;
};

// A server under load.
class Target {
 public:
  virtual ~Target() = default;
  virtual const std::string& model() const = 0;
  // The target must outlive it.
  virtual std::unique_ptr<Client> NewClient() = 0;
};

std::unique_ptr<Target> TextModelTarget(std::unique_ptr<TextModel> model,
                                        const Asking& asking);

struct OpenAiAddress {
  std::string url;    // With or without the final /v1.
  std::string model;  // Empty takes the first that the server lists.
  std::string api_key;
  std::string ca_file;  // Empty trusts the system's authorities.
};

absl::StatusOr<std::unique_ptr<Target>> OpenAiTarget(OpenAiAddress address,
                                                     const Asking& asking);

}  // namespace lockstep::bench

#endif  // LOCKSTEP_SERVICES_CLI_BENCH_TARGET_H_
