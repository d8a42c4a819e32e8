#include "services/text/tool_call_parser.h"

#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace lockstep::testing {
namespace {

// The text of `input`, with [name arguments] for each call.
std::string ParseCalls(std::string_view input, bool stopped = true,
                       ToolCallParser::Options options = {}) {
  std::vector<std::string> results;
  for (const size_t step : {input.size(), size_t{1}, size_t{7}}) {
    ToolCallParser parser(options);
    ToolCallParser::Parts parts;
    for (size_t at = 0; at < input.size(); at += step) {
      parser.Push(input.substr(at, step), parts);
    }
    parser.Finish(stopped, parts);
    std::string sources;
    std::string& result = results.emplace_back();
    for (const auto& [source, is_text, call] : parts) {
      sources += source;
      if (is_text) result += source;
      if (call) result += "[" + call->name + " " + call->arguments_json + "]";
    }
    EXPECT_EQ(sources, input);
    EXPECT_EQ(result, results.front());
  }
  return results.front();
}

std::string Tagged(const std::string& object) {
  return "<tool_call>" + object + "</tool_call>";
}

constexpr const char* kPlainCall = R"({"name": "f", "arguments": {}})";

TEST(ToolCallParserTest, ArgumentsKeepEveryDigit) {
  const std::string expected =
      R"([f {"id":12345678901234567890123,"x":[0.10000000000000000001,"a ,}"]}])";
  EXPECT_EQ(ParseCalls(Tagged(R"({"arguments": {"old": [{}]}, "name": "f",
      "\u0061rguments" : {"id": 12345678901234567890123,
                          "x": [0.10000000000000000001, "a ,}"]}, "z": 1})")),
            expected);
  EXPECT_EQ(
      ParseCalls(Tagged(R"({"name": "f", "arguments": " {\"n\": 1.10}"})")),
      R"([f {"n":1.10}])");
}

TEST(ToolCallParserTest, ReadsTheTaggedForm) {
  const std::string call = Tagged(kPlainCall);
  EXPECT_EQ(ParseCalls("A \n" + call + "\n" + call + "\nB " + call + "\n"),
            "A[f {}][f {}]\nB[f {}]");
  EXPECT_EQ(ParseCalls("<<tool_" + call), "<<tool_[f {}]");
  EXPECT_EQ(ParseCalls(Tagged(R"({"name": "f"})")), "[f {}]");
  EXPECT_EQ(ParseCalls(Tagged(R"({"name": "f", "arguments": "{\"a\": 1}"})")),
            R"([f {"a":1}])");
  EXPECT_EQ(ParseCalls(Tagged(
                R"({"arguments": {"é": "}\"</tool_call>\\"}, "name": "f"})")),
            R"([f {"é":"}\"</tool_call>\\"}])");
}

TEST(ToolCallParserTest, AClosingTagMayBeMissingOnlyAtAStop) {
  for (const char* end : {"", "\n", "\n</tool"}) {
    const std::string input = std::string("<tool_call>") + kPlainCall + end;
    EXPECT_EQ(ParseCalls(input), "[f {}]");
    EXPECT_EQ(ParseCalls(input, /*stopped=*/false), input);
  }
}

TEST(ToolCallParserTest, ReadsTheBareFormOnlyAtTheStart) {
  const std::string call = R"({"name": "f", "parameters": {"a": -1.5e3}})";
  const std::string read = R"([f {"a":-1.5e3}])";
  EXPECT_EQ(ParseCalls("\n" + call + "; " + call + ";"), read + read);
  EXPECT_EQ(ParseCalls("<|python_tag|>" + call + "; x"), read + "; x");
  EXPECT_EQ(ParseCalls("Try " + call), "Try " + call);
}

TEST(ToolCallParserTest, WhatIsMalformedIsTextAndHidesNoLaterCall) {
  for (const std::string& bad :
       {Tagged(""), Tagged("[1]"), Tagged("{}"), Tagged("{'name': 'f'}"),
        Tagged(R"({"name": 1, "arguments": {}})"),
        Tagged(R"({"name": "", "arguments": {}})"),
        Tagged(R"({"name": "f", "arguments": []})"),
        Tagged(R"({"name": "f", "arguments": "x"})"),
        Tagged(R"({"name": "f", "args": {"a": 1}})"),
        Tagged(R"({"name": "f", "arguments": {"a": 1e999}})"),
        Tagged(R"({"name": "f", "arguments": {)"), Tagged("{\"name\": \"f}\n"),
        Tagged("{\"name\": \"\xFF\"}"), Tagged(std::string(kPlainCall) + "x"),
        std::string("<tool_call>") + kPlainCall,
        std::string(R"({"name": "Ann"})"),
        std::string("<|python_tag|>print(1)")}) {
    EXPECT_EQ(ParseCalls(bad + Tagged(kPlainCall)), bad + "[f {}]");
  }
}

TEST(ToolCallParserTest, ArgumentsNestNoDeeperThanARequestMay) {
  const std::string call = Tagged(R"({"name": "f", "arguments": {"a": []}})");
  EXPECT_EQ(ParseCalls(call, true, {.max_json_depth = 2}), R"([f {"a":[]}])");
  EXPECT_EQ(ParseCalls(call, true, {.max_json_depth = 1}), call);
  const std::string deep =
      "{\"a\":" + std::string(50'000, '[') + std::string(50'000, ']') + "}";
  EXPECT_EQ(ParseCalls(deep), deep);
}

TEST(ToolCallParserTest, AtMostOneDropsTheRest) {
  const std::string call = Tagged(kPlainCall);
  EXPECT_EQ(ParseCalls("A" + call + "B" + call, true, {.at_most_one = true}),
            "A[f {}]");
}

}  // namespace
}  // namespace lockstep::testing
