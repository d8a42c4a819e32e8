#include "services/text/output_pipeline.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"

namespace lockstep {
namespace {

// SplitMix64's finalizer. Unlike absl::Hash, it is the same in every process.
uint64_t Mix(uint64_t state, uint64_t value) {
  uint64_t x = state + value + 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// Each turn has another prompt, so its calls have other ids.
uint64_t HashSeedAndPrompt(const EngineRequest& request) {
  uint64_t hash = Mix(0, request.sampling.seed);
  for (const TokenId token : request.prompt) hash = Mix(hash, token);
  return hash;
}

}  // namespace

OutputPipeline::OutputPipeline(const EngineRequest& request,
                               OutputOptions options)
    : markers_(options.markers),
      tool_tags_(std::move(options.tool_tags)),
      min_tokens_(request.min_tokens),
      call_id_base_(options.tool_calls ? HashSeedAndPrompt(request) : 0),
      thinking_(options.thinking, options.start),
      stop_strings_(std::move(options.stop_strings)),
      parser_(options.tool_calls),
      scout_(options.tool_calls) {
  if (options.tokenizer != nullptr) {
    detokenizer_.emplace(*options.tokenizer, request.prompt);
  }
}

std::optional<FinishReason> OutputPipeline::Push(
    Token token, std::optional<FinishReason> finish, StreamChunk& chunk) {
  ThinkingSplitter::Shown shown = Show(token.id, finish, chunk.reasoning);
  Scout(shown);
  const auto [cleared, match] =
      stop_strings_.Push(shown.text, /*may_stop=*/++tokens_ > min_tokens_);
  held_.push_back({.token = std::move(token),
                   .shown = std::move(shown),
                   .is_stop = finish == FinishReason::kStop});
  const bool flushes = finish && match.empty();
  Clear(cleared + (flushes ? stop_strings_.held() : 0), chunk);

  if (parser_ && parser_->done()) {
    finish = FinishReason::kStop;
  } else if (!match.empty()) {
    finish = FinishReason::kStop;
    stop_string_ = match;
  }
  const bool stopped = finish == FinishReason::kStop;
  if (finish) End(stopped, chunk);
  ReleaseSettled(chunk);
  return stopped && calls_ > 0 ? FinishReason::kToolCalls : finish;
}

void OutputPipeline::Abandon(StreamChunk& chunk) {
  Clear(stop_strings_.held(), chunk);
  End(/*stopped=*/false, chunk);
  ReleaseSettled(chunk);
}

ThinkingSplitter::Shown OutputPipeline::Show(TokenId token,
                                             std::optional<FinishReason> finish,
                                             std::string& reasoning) {
  if (!detokenizer_) return {};
  if (finish == FinishReason::kStop) {
    return thinking_.PushText(detokenizer_->Flush(), reasoning);
  }
  const bool is_tag = std::ranges::find(tool_tags_, token) != tool_tags_.end();
  std::string text = is_tag || markers_.Has(token) ? detokenizer_->Spell(token)
                                                   : detokenizer_->Push(token);
  if (finish) text += detokenizer_->Flush();
  // A call's arguments may quote a marker, as they may any text.
  if (markers_.Has(token) &&
      (thinking_.in_thoughts() || !scout_ || !scout_->in_string())) {
    return thinking_.PushMarker(token == markers_.open, std::move(text));
  }
  if (thinking_.in_thoughts()) ++reasoning_tokens_;
  return thinking_.PushText(std::move(text), reasoning);
}

void OutputPipeline::Scout(const ThinkingSplitter::Shown& shown) {
  if (!scout_) return;
  ToolCallParser::Parts unused;
  if (shown.is_thought) {
    scout_->Interrupt(unused);
  } else {
    scout_->Push(shown.text, unused);
  }
}

void OutputPipeline::Clear(size_t bytes, StreamChunk& chunk) {
  ToolCallParser::Parts parts;
  for (; cleared_tokens_ < held_.size(); ++cleared_tokens_) {
    Held& held = held_[cleared_tokens_];
    const std::string_view text =
        std::string_view(held.shown.text).substr(held.cleared, bytes);
    if (parser_ && held.shown.is_thought) {
      // Or else all of the thought would wait behind what the parser holds.
      parser_->Interrupt(parts);
    } else if (parser_) {
      parser_->Push(text, parts);
    }
    held.cleared += text.size();
    bytes -= text.size();
    if (held.cleared < held.shown.text.size()) break;
  }
  Record(std::move(parts), chunk);
}

void OutputPipeline::End(bool stopped, StreamChunk& chunk) {
  for (; cleared_tokens_ < held_.size(); ++cleared_tokens_) {
    Held& held = held_[cleared_tokens_];
    held.shown.text.resize(held.cleared);
  }
  ToolCallParser::Parts parts;
  if (parser_) parser_->Finish(stopped, parts);
  Record(std::move(parts), chunk);
}

void OutputPipeline::Record(ToolCallParser::Parts parts, StreamChunk& chunk) {
  for (ToolCallParser::Part& part : parts) {
    is_text_.insert(is_text_.end(), part.source.size(), part.is_text);
    if (!part.call) continue;
    part.call->id = absl::StrFormat("call_%016x", Mix(call_id_base_, calls_++));
    chunk.tool_calls.push_back(*std::move(part.call));
  }
}

void OutputPipeline::ReleaseSettled(StreamChunk& chunk) {
  for (; cleared_tokens_ > 0; --cleared_tokens_, held_.pop_front()) {
    Held& held = held_.front();
    std::string text;
    if (!parser_ || held.shown.is_thought) {
      text = std::move(held.shown.text);
    } else if (is_text_.size() < held.shown.text.size()) {
      return;
    } else {
      for (const char c : held.shown.text) {
        if (is_text_.front()) text += c;
        is_text_.pop_front();
      }
    }
    chunk.text += text;
    if (!held.is_stop) held.token.text = std::move(text);
    chunk.tokens.push_back(std::move(held.token));
  }
}

}  // namespace lockstep
