#ifndef LOCKSTEP_SERVICES_TEXT_GENERATION_H_
#define LOCKSTEP_SERVICES_TEXT_GENERATION_H_

#include <cstddef>
#include <string>
#include <vector>

#include "core/engine.h"
#include "core/stream_chunk.h"
#include "services/text/output_pipeline.h"
#include "services/text/request_meter.h"

namespace lockstep {

// Turns one request's engine outputs into its client's chunks.
// Thread-compatible.
class Generation {
 public:
  // `arrival` is when the client asked.
  Generation(EngineRequest request, OutputOptions options,
             const EngineInfo& engine, RequestMeter::Clock::time_point arrival);

  // Submitting this continues after the last output that was accepted.
  const EngineRequest& request() const { return request_; }

  // Whether Accept() would take over a millisecond or so on the next token,
  // because the scores of a long prompt come with it.
  bool expects_many_scores() const;

  // Does that part ahead of Accept(), and takes the scores out of `output`. It
  // may run beside the const methods.
  void SpellPrompt(EngineOutput& output);

  // What the client gets for the next output, which may be nothing. It can have
  // an outcome although the engine would go on.
  StreamChunk Accept(const EngineOutput& output);

  // The tokens that have been accepted and not yet given.
  size_t held_tokens() const { return pipeline_.held_tokens(); }

 private:
  EngineRequest request_;
  const Tokenizer* tokenizer_;
  OutputPipeline pipeline_;
  RequestMeter meter_;
  std::string fingerprint_;
  std::vector<Token> prompt_tokens_;  // From SpellPrompt() until Accept().
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_GENERATION_H_
