// Lets Python tests and benchmarks drive a Tokenizer:
//
//   tokenizer_tool TOKENIZER_JSON < requests > answers
//   tokenizer_tool TOKENIZER_MODEL [CLASS] < requests > answers
//
// The second form reads the files beside the model too.
//
// Each line of input gets one line of output. Text travels as "x" and its bytes
// in hex, so that it may hold anything.
//
//   encode ADD_SPECIAL TEXT       the ids
//   decode SKIP_SPECIAL ID...     the text
//   stream PROMPT_LENGTH ID...    a text for each id after the prompt, and one
//                                 for the end
//   find 0 TEXT                   the id, if there is one
//   bytes 0 ID...                 the bytes of each
//   size 0                        the size of the vocabulary
//   time 0 TEXT                   seconds to load, to encode and to decode

#include <chrono>
#include <iostream>
#include <iterator>
#include <sstream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/engine.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/detokenizer.h"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string Hex(const std::string& text) {
  return "x" + absl::BytesToHexString(text);
}

std::string ReadText(std::istream& request) {
  std::string word;
  request >> word;
  return absl::HexStringToBytes(word.substr(1));
}

std::vector<TokenId> ReadIds(std::istream& request) {
  return {std::istream_iterator<TokenId>(request), {}};
}

std::string Stream(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                   int prompt_length) {
  Detokenizer detokenizer(tokenizer, ids.first(prompt_length));
  std::string answer;
  for (const TokenId id : ids.subspan(prompt_length)) {
    answer += Hex(detokenizer.Push(id)) + " ";
  }
  return answer + Hex(detokenizer.Flush());
}

absl::StatusOr<std::string> Time(const Tokenizer& tokenizer,
                                 const std::string& text, double load_seconds) {
  Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const auto ids, tokenizer.Encode(text, false));
  const double encode_seconds = SecondsSince(start);
  start = Clock::now();
  tokenizer.Decode(ids, false);
  return absl::StrFormat("%g %g %g", load_seconds, encode_seconds,
                         SecondsSince(start));
}

absl::StatusOr<std::string> Answer(const Tokenizer& tokenizer,
                                   const std::string& line,
                                   double load_seconds) {
  std::istringstream request(line);
  std::string command;
  int option = 0;
  request >> command >> option;
  if (command == "encode") {
    ASSIGN_OR_RETURN(const auto ids,
                     tokenizer.Encode(ReadText(request), option != 0));
    return absl::StrJoin(ids, " ");
  }
  if (command == "decode") {
    return Hex(tokenizer.Decode(ReadIds(request), option != 0));
  }
  if (command == "stream") return Stream(tokenizer, ReadIds(request), option);
  if (command == "find") {
    const std::optional<TokenId> id = tokenizer.FindToken(ReadText(request));
    return id ? std::to_string(*id) : "";
  }
  if (command == "bytes") {
    std::string answer;
    for (const TokenId id : ReadIds(request)) {
      answer += Hex(tokenizer.TokenBytes(id)) + " ";
    }
    return answer;
  }
  if (command == "size") return std::to_string(tokenizer.vocab_size());
  if (command == "time")
    return Time(tokenizer, ReadText(request), load_seconds);
  return Invalid("unknown command %s", command);
}

absl::StatusOr<TextAssets> ReadAssets(const std::filesystem::path& file) {
  TextAssets assets;
  if (file.extension() != ".model") {
    ASSIGN_OR_RETURN(assets.tokenizer_json, ReadTextFile(file));
    return assets;
  }
  ASSIGN_OR_RETURN(assets.tokenizer_model, ReadBinaryFile(file, SIZE_MAX));
  const auto beside = [&](const char* name) {
    return ReadTextFile(file.parent_path() / name).value_or("");
  };
  assets.tokenizer_config_json = beside("tokenizer_config.json");
  assets.special_tokens_map_json = beside("special_tokens_map.json");
  assets.added_tokens_json = beside("added_tokens.json");
  return assets;
}

absl::Status Run(std::span<char*> arguments) {
  if (arguments.size() < 2) return Invalid("expected a tokenizer's file");
  ASSIGN_OR_RETURN(TextAssets assets, ReadAssets(arguments[1]));
  if (arguments.size() > 2) assets.tokenizer_class = arguments[2];
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const auto tokenizer, Tokenizer::FromAssets(assets));
  const double load_seconds = SecondsSince(start);
  for (std::string line; std::getline(std::cin, line);) {
    ASSIGN_OR_RETURN(const std::string answer,
                     Answer(*tokenizer, line, load_seconds));
    std::cout << answer << '\n';
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  const absl::Status status = lockstep::Run({argv, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
