// The streaming pipeline against a naive one that sees the whole answer.

#include <random>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "services/text/output_pipeline.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

// Stands for a thought among the bytes of an answer.
constexpr char kThought = '\1';
constexpr size_t kNowhere = std::string::npos;

struct Script {
  Ids tokens;
  bool stops = false;  // Whether an EOS follows them.
  Thinking mode = Thinking::kShow;
  bool starts_in_thought = false;
  std::vector<std::string> stop_strings;
  int min_tokens = 0;
  bool has_tools = false;
};

struct Whole {
  bool operator==(const Whole&) const = default;

  std::string text;
  std::string reasoning;
  std::vector<std::string> calls;  // Each name with its arguments.
  size_t tokens = 0;
  FinishReason reason = FinishReason::kLength;
  std::string stop_string;
};

void PrintTo(const Whole& whole, std::ostream* out) {
  *out << ::testing::PrintToString(
      std::tuple(whole.text, whole.reasoning, whole.calls, whole.tokens,
                 static_cast<int>(whole.reason), whole.stop_string));
}

// The text of an answer's tokens, with 't' or 'a' in `kinds` for each byte that
// is thought or answer.
struct Visible {
  std::string text;
  std::string kinds;
  std::vector<size_t> thoughts;  // Where in `text` each began.
  std::string reasoning;
};

std::string Trimmed(std::string text, bool left, bool right) {
  if (left) text.erase(0, text.find_first_not_of('\n'));
  if (right) text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

Visible SplitNaively(const Tokenizer& tokenizer, const Script& script,
                     size_t count) {
  Visible visible;
  const auto show = [&](const std::string& text, bool is_thought) {
    visible.text += text;
    visible.kinds.append(text.size(), is_thought ? 't' : 'a');
  };
  bool inside = script.starts_in_thought;
  bool after = false;
  std::vector<std::string> captured;
  size_t thought_start = 0;
  for (size_t begin = 0; begin <= count;) {
    const TokenId marker = inside ? kEndThink : kThink;
    size_t end = begin;
    while (end < count && script.tokens[end] != marker) ++end;
    std::string run = tokenizer.Decode(
        std::span(script.tokens).subspan(begin, end - begin), false);
    if (inside) visible.thoughts.push_back(thought_start);
    const bool shows = script.mode == Thinking::kShow;
    if (!shows) run = Trimmed(run, inside || after, inside);
    if (shows || !inside) show(run, inside);
    thought_start = visible.text.size();
    if (shows && end < count) show(tokenizer.TokenBytes(marker), true);
    if (inside && !run.empty() && script.mode == Thinking::kCapture) {
      captured.push_back(run);
    }
    after = std::exchange(inside, !inside);
    begin = end + 1;
  }
  visible.reasoning = absl::StrJoin(captured, "\n");
  return visible;
}

size_t SkipSpace(const std::string& text, size_t at) {
  return std::min(text.find_first_not_of(" \n", at), text.size());
}

// The end of the call object at `at`, which is added to `calls`.
size_t MatchObject(const std::string& text, size_t at,
                   std::vector<std::string>& calls) {
  if (text[at] != '{') return kNowhere;
  for (size_t end = text.find('}', at); end != kNowhere;
       end = text.find('}', end + 1)) {
    const auto json = nlohmann::ordered_json::parse(
        text.substr(at, end + 1 - at), nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded()) continue;
    const char* key = json.contains("arguments") ? "arguments" : "parameters";
    if (!json.contains(key) || !json[key].is_object()) return kNowhere;
    calls.push_back(json["name"].get<std::string>() + json[key].dump());
    return end + 1;
  }
  return kNowhere;
}

size_t MatchTagged(const std::string& text, size_t at, bool stopped,
                   std::vector<std::string>& calls) {
  const std::string close = "</tool_call>";
  if (text.compare(at, 11, "<tool_call>") != 0) return kNowhere;
  const size_t end = MatchObject(text, SkipSpace(text, at + 11), calls);
  if (end == kNowhere) return kNowhere;
  const std::string rest = text.substr(SkipSpace(text, end));
  if (rest.starts_with(close)) return text.size() - rest.size() + close.size();
  if (stopped && close.starts_with(rest)) return text.size();
  calls.pop_back();
  return kNowhere;
}

// `text` with a NUL for each byte that a call takes.
std::string BlankCalls(std::string text, bool stopped,
                       std::vector<std::string>& calls) {
  bool bare = true;
  size_t last_end = kNowhere;
  for (size_t at = 0; at < text.size();) {
    size_t start = SkipSpace(text, at);
    if (bare && at == last_end && text[start] == ';')
      start = SkipSpace(text, start + 1);
    if (text[start] == kThought) {
      if (start == at && at == last_end) ++last_end;
      at = start + 1;
      continue;
    }
    size_t end = bare ? MatchObject(text, start, calls) : kNowhere;
    bare = end != kNowhere;
    if (!bare) end = MatchTagged(text, start, stopped, calls);
    if (start == text.size() && at == last_end) end = start;
    if (end == kNowhere) {
      at = start + 1;
      continue;
    }
    text.replace(at, end - at, end - at, '\0');
    at = last_end = end;
  }
  return text;
}

std::string WithoutCalls(const Visible& visible, bool stopped,
                         std::vector<std::string>& calls) {
  std::string answer;
  for (size_t i = 0; i <= visible.text.size(); ++i) {
    if (std::ranges::count(visible.thoughts, i) > 0) answer += kThought;
    if (i < visible.text.size() && visible.kinds[i] == 'a')
      answer += visible.text[i];
  }
  answer = BlankCalls(answer, stopped, calls);
  std::erase(answer, kThought);
  std::string text;
  for (size_t i = 0, next = 0; i < visible.text.size(); ++i) {
    if (visible.kinds[i] == 't' || answer[next++] != '\0')
      text += visible.text[i];
  }
  return text;
}

// Ends `visible` before the first stop string that ends past `checked`.
bool CutAtStop(const Script& script, size_t checked, Visible& visible,
               std::string& found) {
  for (size_t end = checked + 1; end <= visible.text.size(); ++end) {
    for (const std::string& stop : script.stop_strings) {
      if (std::string_view(visible.text).substr(0, end).ends_with(stop) &&
          stop.size() > found.size()) {
        found = stop;
      }
    }
    if (found.empty()) continue;
    visible.text.resize(end - found.size());
    return true;
  }
  return false;
}

Whole RunNaively(const Tokenizer& tokenizer, const Script& script) {
  const size_t count = script.tokens.size();
  Whole whole = {.tokens = count + (script.stops ? 1 : 0)};
  Visible visible = SplitNaively(tokenizer, script, count);
  // Without the mark of a character that is still to be finished.
  const auto size_after = [&](size_t tokens) {
    const std::string text = SplitNaively(tokenizer, script, tokens).text;
    return text.size() - (text.ends_with("\uFFFD") ? 3 : 0);
  };
  const bool cut =
      CutAtStop(script, size_after(std::min<size_t>(script.min_tokens, count)),
                visible, whole.stop_string);
  if (cut) {
    const size_t end = visible.text.size() + whole.stop_string.size();
    whole.tokens = *std::ranges::partition_point(
        std::views::iota(size_t{0}, count + 1),
        [&](size_t tokens) { return size_after(tokens) < end; });
    visible.reasoning = SplitNaively(tokenizer, script, whole.tokens).reasoning;
  }
  whole.reasoning = visible.reasoning;

  const bool stopped = cut || script.stops;
  whole.text = script.has_tools ? WithoutCalls(visible, stopped, whole.calls)
                                : visible.text;
  if (stopped) {
    whole.reason =
        whole.calls.empty() ? FinishReason::kStop : FinishReason::kToolCalls;
  }
  return whole;
}

Whole RunStreaming(const Tokenizer& tokenizer, const Script& script) {
  OutputOptions options = {.tokenizer = &tokenizer,
                           .markers = {kThink, kEndThink},
                           .thinking = script.mode,
                           .stop_strings = StopStrings(script.stop_strings),
                           .tool_tags = {kCall, kEndCall}};
  if (script.starts_in_thought) {
    options.start = ThinkingSplitter::Place::kThoughts;
  }
  if (script.has_tools) options.tool_calls = ToolCallParser::Options();
  OutputPipeline pipeline({.prompt = {kBos}, .min_tokens = script.min_tokens},
                          options);
  Ids tokens = script.tokens;
  if (script.stops) tokens.push_back(kEos);
  const FinishReason last =
      script.stops ? FinishReason::kStop : FinishReason::kLength;
  StreamChunk all;
  std::optional<FinishReason> reason;
  size_t pushed = 0;
  while (!reason) {
    const TokenId id = tokens.at(pushed++);
    StreamChunk chunk;
    reason = pipeline.Push(
        {id}, pushed == tokens.size() ? std::optional(last) : std::nullopt,
        chunk);
    std::string joined;
    for (const Token& token : chunk.tokens) joined += token.text;
    EXPECT_EQ(joined, chunk.text);
    all.Append(std::move(chunk));
  }
  tokens.resize(pushed);
  EXPECT_EQ(IdsOf(all.tokens), tokens);

  Whole whole = {all.text, all.reasoning, {},
                 pushed,   *reason,       pipeline.stop_string()};
  for (const ToolCall& call : all.tool_calls) {
    whole.calls.push_back(call.name + call.arguments_json);
  }
  return whole;
}

constexpr std::array<std::string_view, 19> kFragments = {
    "a",
    "ab",
    "abc",
    "STO",
    "P!",
    "\n",
    "\n\nA",
    " ",
    "é!",
    ";",
    "<tool_x",
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"k\": [1, "
    "{}]}}\n</tool_call>",
    R"(<tool_call>{"arguments": {"k": "</tool_call>\"}"}, "name": "g"}</tool_call>)",
    R"({"name": "h", "parameters": {"k": 2}})",
    R"({"name": "h", "age": 3})",
    R"(<tool_call>{"name": "f", "arguments": 3}</tool_call>)",
    R"(<tool_call>{"name": "f", "arguments": {</tool_call>)",
    R"(<tool_call>{"name": "f", "arguments": {}} x)",
    "<tool_call> x"};
constexpr std::array<const char*, 10> kStops = {
    "aab", "abab", "bc",           "c",   "STOP", "\n\nA",
    "é!",  "a\n<", "</tool_call>", "nk>a"};

Script RandomScript(std::mt19937& random) {
  const auto below = [&](size_t limit) { return random() % limit; };
  Script script = {.stops = below(2) == 0,
                   .mode = static_cast<Thinking>(below(3)),
                   .starts_in_thought = below(6) == 0,
                   .min_tokens = static_cast<int>(below(2) * below(12)),
                   .has_tools = below(4) != 0};
  for (size_t i = below(3); i > 0; --i) {
    script.stop_strings.emplace_back(kStops[below(kStops.size())]);
  }
  std::string text;
  const auto spell_text = [&] {
    std::ranges::copy(Spell(std::exchange(text, {}),
                            [&](TokenId /*id*/) { return below(2) == 0; }),
                      std::back_inserter(script.tokens));
  };
  bool inside = script.starts_in_thought;
  for (size_t i = 1 + below(7); i > 0; --i) {
    if (below(inside ? 2 : 8) == 0) {
      spell_text();
      script.tokens.push_back(std::exchange(inside, !inside) ? kEndThink
                                                             : kThink);
    }
    text += kFragments[below(kFragments.size())];
  }
  // Cuts the last fragment short, though not within a character.
  if (text.ends_with("}\n</tool_call>") && below(2) == 0) {
    text.resize(text.size() - below(30));
  }
  spell_text();
  return script;
}

TEST(OutputPropertyTest, StreamingEqualsTheNaiveWhole) {
  std::mt19937 random(4);
  int with_calls = 0;
  int with_stop_strings = 0;
  for (const bool special_tags : {false, true}) {
    const auto tokenizer =
        Tokenizer::FromJson(ByteTokenizerJson(special_tags)).value();
    for (int i = 0; i < 1000; ++i) {
      const Script script = RandomScript(random);
      const Whole expected = RunNaively(*tokenizer, script);
      ASSERT_EQ(RunStreaming(*tokenizer, script), expected)
          << absl::CEscape(tokenizer->Decode(script.tokens, false));
      with_calls += expected.calls.empty() ? 0 : 1;
      with_stop_strings += expected.stop_string.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(with_calls, 100);
  EXPECT_GT(with_stop_strings, 100);
}

TEST(OutputPropertyTest, StopStringsHoldBackNoMoreThanTheyMust) {
  std::mt19937 random(5);
  const auto word = [&](size_t size) {
    std::string text;
    while (text.size() < size) text += random() % 3 == 0 ? 'b' : 'a';
    return text;
  };
  for (int i = 0; i < 300; ++i) {
    const std::vector<std::string> stops = {word(1 + (random() % 9)), word(6)};
    StopStrings matcher(stops);
    std::string text;
    size_t cleared = 0;
    while (text.size() < 40) {
      const std::string piece = word(random() % 4);
      text += piece;
      cleared += matcher.Push(piece, /*may_stop=*/false).cleared;
      size_t start = 0;
      while (std::ranges::none_of(stops, [&](const std::string& stop) {
        return stop.size() > text.size() - start &&
               stop.starts_with(std::string_view(text).substr(start));
      })) {
        ++start;
      }
      ASSERT_EQ(cleared, start) << text << " " << stops[0] << " " << stops[1];
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
