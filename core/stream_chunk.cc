#include "core/stream_chunk.h"

#include <iterator>
#include <utility>

namespace lockstep {
namespace {

template <typename T>
void MoveToEnd(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()),
            std::make_move_iterator(from.end()));
}

}  // namespace

void StreamChunk::Append(StreamChunk next) {
  MoveToEnd(next.tokens, tokens);
  text += next.text;
  outcome = std::move(next.outcome);
  reasoning += next.reasoning;
  MoveToEnd(next.tool_calls, tool_calls);
  MoveToEnd(next.prompt_tokens, prompt_tokens);
  if (next.prompt_length > 0) prompt_length = next.prompt_length;
}

bool StreamChunk::has_content() const {
  return !tokens.empty() || !text.empty() || !reasoning.empty() ||
         !tool_calls.empty() || !prompt_tokens.empty();
}

}  // namespace lockstep
