#include "core/json.h"

#include <string>

#include "nlohmann/json.hpp"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

using std::string_literals::operator""s;
using testing::FailsWith;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(JsonTest, AFileReadsTheSameInEveryUnicodeEncoding) {
  const testing::TempFolder folder;
  for (const std::string& bytes :
       {"{\"\xC3\xA9\":1}"s, "\xEF\xBB\xBF{\"\xC3\xA9\":1}\r\n"s,
        "\xFF\xFE{\0\"\0\xE9\0\"\0:\0\x31\0}\0"s,
        "\xFE\xFF\0{\0\"\0\xE9\0\"\0:\0\x31\0}"s}) {
    ASSERT_OK_AND_ASSIGN(const auto json,
                         ReadJsonObject(folder.Write("a.json", bytes)));
    EXPECT_EQ(json.dump(), "{\"\xC3\xA9\":1}");
  }
}

TEST(JsonTest, ErrorsNameTheFileAndThePlace) {
  const testing::TempFolder folder;
  EXPECT_THAT(
      ReadJsonObject(folder.Write("a.json", "{\n,")),
      FailsWith(kInvalid, "a.json: not valid JSON: parse error at line 2"));
  EXPECT_THAT(ReadJsonObject(folder.path() / "b.json"),
              FailsWith(absl::StatusCode::kNotFound, "b.json"));
}

TEST(JsonTest, RefusesDeepNestingButNotBracketsInStrings) {
  const std::string brackets(100'000, '[');
  EXPECT_THAT(ParseJson(brackets), FailsWith(kInvalid, "deeper than 64"));
  EXPECT_OK(ParseJson("\"\\\"" + brackets + "\""));
}

TEST(OrderedJsonTest, EqualsTheLibrarysOwnParse) {
  for (const char* text :
       {"1", R"("é\n")", "[]", "{}",
        "[null, true, -1, 18446744073709551615, 0.5]",
        R"({"z": {"y": [{}], "b": 1}, "a": 2, "z": {"x": 3, "c": [[4]]}})"}) {
    EXPECT_EQ(ParseOrderedJson(text, 4).value().dump(),
              nlohmann::ordered_json::parse(text).dump());
  }
}

TEST(OrderedJsonTest, TellsTooDeepFromMalformed) {
  EXPECT_OK(ParseOrderedJson(R"([{"a": "[["}])", 2));
  EXPECT_THAT(ParseOrderedJson(R"([{"a": []}])", 2),
              FailsWith(absl::StatusCode::kResourceExhausted, "deeper than 2"));
  for (const std::string& text : {""s, "[1,]"s, "{} x"s, "{}\0x"s}) {
    EXPECT_THAT(ParseOrderedJson(text, 2),
                FailsWith(kInvalid, "not valid JSON"));
  }
}

}  // namespace
}  // namespace lockstep
