#ifndef LOCKSTEP_SERVICES_TEXT_GENERATION_H_
#define LOCKSTEP_SERVICES_TEXT_GENERATION_H_

#include <chrono>
#include <optional>
#include <string>

#include "core/engine.h"
#include "core/stream_chunk.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/detokenizer.h"

namespace lockstep {

// Turns one request's engine outputs into text and metrics. Thread-compatible.
class Generation {
 public:
  using Clock = std::chrono::steady_clock;

  // `arrival` is when the client asked. With a null `tokenizer`, tokens have no
  // text; otherwise it must outlive this object.
  Generation(EngineRequest request, const Tokenizer* tokenizer,
             std::string fingerprint, Clock::time_point arrival);

  // Submitting this continues after the last output that was accepted.
  const EngineRequest& request() const { return request_; }

  // What the client gets for the next output.
  StreamChunk Accept(const EngineOutput& output);

 private:
  Outcome Finish(FinishReason reason, Clock::time_point now) const;

  EngineRequest request_;
  std::optional<Detokenizer> detokenizer_;
  std::string fingerprint_;
  int cached_tokens_ = 0;
  Clock::time_point arrival_;
  Clock::time_point submitted_ = Clock::now();
  Clock::time_point first_token_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_GENERATION_H_
