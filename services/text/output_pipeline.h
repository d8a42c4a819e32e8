#ifndef LOCKSTEP_SERVICES_TEXT_OUTPUT_PIPELINE_H_
#define LOCKSTEP_SERVICES_TEXT_OUTPUT_PIPELINE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/engine.h"
#include "core/options.h"
#include "core/stream_chunk.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/detokenizer.h"
#include "services/text/stop_strings.h"
#include "services/text/thinking_splitter.h"
#include "services/text/tool_call_parser.h"

namespace lockstep {

// How a request's tokens become an answer.
struct OutputOptions {
  // If null, tokens have no text. Otherwise it must outlive the request.
  const Tokenizer* tokenizer = nullptr;
  ThinkingMarkers markers;
  Thinking thinking = Thinking::kShow;
  ThinkingSplitter::Place start = ThinkingSplitter::Place::kAnswer;
  StopStrings stop_strings;
  std::optional<ToolCallParser::Options> tool_calls;  // Unset looks for none.
  std::vector<TokenId> tool_tags;  // They have text even if they are special.
};

// Passes a request's tokens through the detokenizer, the thinking splitter, the
// stop strings and the tool-call parser. The last two can judge a byte only
// later, so a token is held back until all of its text is settled.
// Thread-compatible.
class OutputPipeline {
 public:
  OutputPipeline(const EngineRequest& request, OutputOptions options);

  // Takes the next token, which has no text yet, and the engine's reason if it
  // is the last. Adds what that settles to `chunk`. Gives a reason once the
  // answer has ended, which may be before the engine would end it.
  std::optional<FinishReason> Push(Token token,
                                   std::optional<FinishReason> finish,
                                   StreamChunk& chunk);

  // Adds all that is held back, for an answer that an error cuts off.
  void Abandon(StreamChunk& chunk);

  size_t held_tokens() const { return held_.size(); }
  int reasoning_tokens() const { return reasoning_tokens_; }
  const std::string& stop_string() const { return stop_string_; }

 private:
  struct Held {
    Token token;
    ThinkingSplitter::Shown shown;
    bool is_stop = false;
    size_t cleared = 0;  // The bytes of `shown` that no stop string can take.
  };

  ThinkingSplitter::Shown Show(TokenId token,
                               std::optional<FinishReason> finish,
                               std::string& reasoning);
  void Scout(const ThinkingSplitter::Shown& shown);
  // Hands the next `bytes` of the held text to the tool-call parser.
  void Clear(size_t bytes, StreamChunk& chunk);
  // Drops the text that has not been cleared, and settles the rest.
  void End(bool stopped, StreamChunk& chunk);
  void Record(ToolCallParser::Parts parts, StreamChunk& chunk);
  void ReleaseSettled(StreamChunk& chunk);

  const ThinkingMarkers markers_;
  const std::vector<TokenId> tool_tags_;
  const int min_tokens_;
  const uint64_t call_id_base_;
  std::optional<Detokenizer> detokenizer_;
  ThinkingSplitter thinking_;
  StopStrings stop_strings_;
  std::optional<ToolCallParser> parser_;
  // Reads ahead of `parser_`, through what the stop strings hold back, to tell
  // whether a marker is quoted.
  std::optional<ToolCallParser> scout_;

  std::deque<Held> held_;
  size_t cleared_tokens_ = 0;  // Those of `held_` that are wholly cleared.
  // What the parser has said of each held byte that is no thought, in order.
  std::deque<bool> is_text_;

  int tokens_ = 0;
  int reasoning_tokens_ = 0;
  int calls_ = 0;
  std::string stop_string_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_OUTPUT_PIPELINE_H_
