#include <algorithm>
#include <cstddef>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/json.h"
#include "core/logging.h"
#include "nlohmann/json.hpp"
#include "services/text/tool_call_parser.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

using Part = ToolCallParser::Part;
using Parts = ToolCallParser::Parts;

// Stands for a thought that comes in the middle of the answer.
constexpr char kInterruption = '\f';

bool SameKind(const Part& a, const Part& b) {
  return a.is_text == b.is_text && a.call == b.call;
}

bool SameParts(const Parts& first, const Parts& second) {
  return std::ranges::equal(first, second, [](const Part& a, const Part& b) {
    return SameKind(a, b) && a.source == b.source;
  });
}

// Takes the parts after each piece, as a stream does, and joins neighbours.
Parts ParseInPieces(std::string_view input, ToolCallParser::Options options,
                    bool stopped, absl::FunctionRef<size_t()> next_size) {
  ToolCallParser parser(options);
  Parts all;
  for (bool more = true; more;) {
    more = !input.empty();
    const size_t through_mark =
        std::min(input.find(kInterruption), input.size()) + 1;
    const std::string_view piece =
        input.substr(0, std::min(next_size(), through_mark));
    input.remove_prefix(piece.size());
    Parts parts;
    if (more) {
      parser.Push(piece, parts);
      if (piece.ends_with(kInterruption)) parser.Interrupt(parts);
    } else {
      parser.Finish(stopped, parts);
    }
    for (Part& part : parts) {
      if (!part.call && !all.empty() && SameKind(all.back(), part)) {
        all.back().source += part.source;
      } else {
        all.push_back(std::move(part));
      }
    }
  }
  return all;
}

// Returns the number of calls.
int CheckParts(const Parts& parts, std::string_view input) {
  std::string joined;
  int calls = 0;
  for (const Part& part : parts) {
    joined += part.source;
    CHECK(IsUtf8(part.source) || !IsUtf8(input));
    if (!part.call) continue;
    ++calls;
    CHECK(!part.is_text && !part.call->name.empty() && IsUtf8(part.call->name));
    const auto arguments =
        ParseOrderedJson(part.call->arguments_json, kMaxJsonDepth);
    CHECK(arguments.ok() && arguments->is_object());
  }
  CHECK(joined == input);
  return calls;
}

}  // namespace

// The input is a model's answer. It counts as accepted if it holds a call.
bool FuzzToolCalls(std::string_view input) {
  std::minstd_rand random(std::hash<std::string_view>()(input));
  bool has_call = false;
  for (const bool at_most_one : {false, true}) {
    for (const bool stopped : {false, true}) {
      const auto parse = [&](absl::FunctionRef<size_t()> next_size) {
        return ParseInPieces(input, {.at_most_one = at_most_one}, stopped,
                             next_size);
      };
      const Parts whole = parse([&] { return input.size(); });
      CHECK(SameParts(parse([] { return 1; }), whole));
      CHECK(SameParts(parse([&] { return random() % 16; }), whole));
      const int calls = CheckParts(whole, input);
      CHECK(!at_most_one || calls <= 1);
      has_call = has_call || calls > 0;
    }
  }
  return has_call;
}

}  // namespace lockstep::testing
