#include "services/openai/logprobs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "models/tokenizer/unicode.h"

namespace lockstep::openai {
namespace {

// A double holds the f32 exactly, and is printed so that it round-trips. JSON
// has no infinity, for which OpenAI writes -9999.
double PrintLogprob(float logprob) {
  return std::isfinite(logprob) ? logprob : -9999.0;
}

// Offsets count code points, as Python's strings do.
int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

Json ChatCandidate(const Candidate& candidate) {
  Json entry = ObjectFor(4);
  entry["token"] = PrintPiece(candidate.piece);
  entry["logprob"] = PrintLogprob(candidate.logprob);
  Json& bytes = entry["bytes"] = Json::array();
  for (const unsigned char byte : candidate.piece) bytes.push_back(int{byte});
  return entry;
}

}  // namespace

std::string PrintPiece(const std::string& piece) {
  if (tokenization::IsUtf8(piece)) return piece;
  std::string escaped = "bytes:";
  for (const unsigned char byte : piece) {
    absl::StrAppendFormat(&escaped, R"(\x%02x)", byte);
  }
  return escaped;
}

Json ChatLogprobs(std::span<const Token> tokens) {
  Json logprobs;
  Json& content = logprobs["content"] = Json::array();
  for (const Token& token : tokens) {
    if (!token.logprobs) continue;
    Json entry = ChatCandidate(token.logprobs->chosen);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const Candidate& other : token.logprobs->top) {
      top.push_back(ChatCandidate(other));
    }
    content.push_back(std::move(entry));
  }
  return logprobs;
}

void TextLogprobs::AddPrompt(std::span<const Token> tokens,
                             std::string_view echoed) {
  constexpr size_t kMaxAddedBytes = 256;
  const std::string spelled =
      JoinText(tokens).substr(0, echoed.size() + kMaxAddedBytes);
  const size_t start = spelled.find(echoed);
  int64_t offset = start == std::string::npos
                       ? 0
                       : -CountCharacters(spelled.substr(0, start));
  characters_ = CountCharacters(echoed);
  for (const Token& token : tokens) {
    Add(token, std::clamp<int64_t>(offset, 0, characters_));
    offset += CountCharacters(token.text);
  }
}

void TextLogprobs::AddAnswer(std::span<const Token> tokens) {
  for (const Token& token : tokens) {
    Add(token, characters_);
    characters_ += CountCharacters(token.text);
  }
}

Json TextLogprobs::Take() {
  Json logprobs = ObjectFor(4);
  logprobs["tokens"] = std::exchange(tokens_, {});
  logprobs["token_logprobs"] = std::exchange(logprobs_, {});
  logprobs["top_logprobs"] = std::exchange(top_, {});
  logprobs["text_offset"] = std::exchange(offsets_, {});
  return logprobs;
}

void TextLogprobs::Add(const Token& token, int64_t offset) {
  offsets_.emplace_back(offset);
  if (!token.logprobs) {  // The first of a prompt.
    tokens_.emplace_back(token.text);
    logprobs_.emplace_back();
    top_.emplace_back();
    return;
  }
  const Candidate& chosen = token.logprobs->chosen;
  tokens_.emplace_back(PrintPiece(chosen.piece));
  logprobs_.emplace_back(PrintLogprob(chosen.logprob));
  Json& top = top_.emplace_back(ObjectFor(token.logprobs->top.size() + 1));
  // Of two ids that are spelled alike, the likelier stands.
  const auto add = [&top](const Candidate& candidate) {
    Json& logprob = top[PrintPiece(candidate.piece)];
    if (logprob.is_null()) logprob = PrintLogprob(candidate.logprob);
  };
  std::ranges::for_each(token.logprobs->top, add);
  add(chosen);
}

std::string JoinText(std::span<const Token> tokens) {
  std::string text;
  for (const Token& token : tokens) text += token.text;
  return text;
}

}  // namespace lockstep::openai
