// Tokenize() and Detokenize().

#include <string>
#include <vector>

#include "services/text/request_error.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Code = absl::StatusCode;

using TokenizeTest = ByteModelTest;

TEST_F(TokenizeTest, TokenizeGivesTheIdsThatWouldRun) {
  EXPECT_THAT(model().Tokenize("é", {.with_pieces = true}).value(),
              FieldsAre(ElementsAre(kBos, 0xC3, 0xA9),
                        ElementsAre("<s>", "\xC3", "\xA9")));
  EXPECT_THAT(model().Tokenize("", {.add_special_tokens = false}).value(),
              FieldsAre(IsEmpty(), IsEmpty()));

  const std::vector<Message> messages = {{"user", "Hi"}};
  Answer("x", {.enable_thinking = false, .tools = {{"f"}}});
  EXPECT_EQ(
      model()
          .Tokenize(messages, {.enable_thinking = false, .tools = {{"f"}}})
          .value()
          .ids,
      last_.request.prompt);
  EXPECT_EQ(model()
                .Tokenize(messages, {.add_special_tokens = true,
                                     .add_generation_prompt = false})
                .value()
                .ids,
            Spell("<s><s>Hi<eot>"));
}

TEST_F(TokenizeTest, TokenizeAndDetokenizeMayPassTheContextButNotTheirLimit) {
  EXPECT_THAT(model().Tokenize(std::string(5000, 'a'), {}).value().ids,
              SizeIs(5001));
  EXPECT_EQ(model().Detokenize({kBos, 'a', 0xC3}, false).value(), "<s>a\uFFFD");
  EXPECT_EQ(model().Detokenize({kBos, 'a'}, true).value(), "a");
  EXPECT_THAT(model().Detokenize({320}, false),
              FailsWith(Code::kInvalidArgument, "ids holds id 320"));
  constexpr size_t kLimit = 1 << 20;
  for (const absl::Status& error :
       {model().Tokenize(std::string(kLimit + 1, 'a'), {}).status(),
        model().Tokenize(std::vector<Message>(40'000, {"user"}), {}).status(),
        model().Detokenize(Ids(kLimit + 1), true).status(),
        model().Detokenize(Ids(80'000, kPythonTag), false).status()}) {
    EXPECT_TRUE(IsTooLarge(error)) << error;
  }
}

}  // namespace
}  // namespace lockstep::testing
