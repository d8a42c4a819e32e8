// What only an engine's side shows. tests/e2e/images_test.py has the rest.

#include <string>
#include <vector>

#include "core/file.h"
#include "core/token_channel.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

class ImageChatTest : public ByteModelTest {
 protected:
  static constexpr int kPixelBytes = 8 * 4 * 3;

  ImageChatTest() {
    engine_->engine_info.image_format = {.width = 8,
                                         .height = 4,
                                         .tokens = 2,
                                         .open = kCall,
                                         .token = kPythonTag,
                                         .close = kEndCall};
    engine_->assets.chat_template_jinja =
        "{% for part in messages[0].content %}"
        "{{ part.text or '<tool_call>' }}{% endfor %}";
  }

  TokenStream AskAboutImage() {
    const std::string file =
        ReadBinaryFile(LOCKSTEP_SOURCE_DIR "/tests/data/vision/rgb.png",
                       1 << 20)
            .value();
    return model().Chat({{"user", "Hi", {file}}}, {});
  }
};

TEST_F(ImageChatTest, ASlowReadersReplayHasTheSamePixels) {
  TokenStream stream = AskAboutImage();
  const auto first = engine_->WaitForRequest();
  ASSERT_EQ(first.request.images.size(), 1);
  engine_->Emit(first.id, Ids(TokenChannel::kMaxUnreadTokens + 1, 'a'));
  ASSERT_TRUE(engine_->WaitForCancel(first.id));
  EXPECT_FALSE(stream.Poll().tokens.empty());

  const EngineRequest replay = engine_->WaitForRequest().request;
  ASSERT_EQ(replay.images.size(), 1);
  EXPECT_EQ(replay.images[0].position, 1);
  EXPECT_EQ(replay.images[0].pixels, first.request.images[0].pixels);
}

TEST_F(ImageChatTest, PixelsCountAgainstTheBudgetUntilTheirReaderLeaves) {
  limits_.max_bulk_bytes = (2 * kPixelBytes) - 1;
  {
    const TokenStream held = AskAboutImage();
    engine_->WaitForRequest();
    EXPECT_THAT(ErrorOf(AskAboutImage()),
                FailsWith(absl::StatusCode::kResourceExhausted, "try again"));
  }
  const TokenStream next = AskAboutImage();
  EXPECT_EQ(engine_->WaitForRequest().request.images.at(0).pixels->rgb().size(),
            kPixelBytes);
}

}  // namespace
}  // namespace lockstep::testing
