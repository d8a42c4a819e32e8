#include "services/text/prompt_images.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/status_macros.h"
#include "services/image/image_file.h"
#include "services/image/resizer.h"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"

namespace lockstep {
namespace {

// Stops at the first error, and names its image.
absl::Status ForEachImage(
    std::span<const Message> messages,
    absl::FunctionRef<absl::Status(const std::string&)> visit) {
  for (size_t i = 0; i < messages.size(); ++i) {
    for (size_t j = 0; j < messages[i].images.size(); ++j) {
      const absl::Status status = visit(messages[i].images[j]);
      if (status.ok()) continue;
      const absl::Status named =
          WithContext(status, absl::StrFormat("messages[%d].images[%d]", i, j));
      return Blame("messages", absl::IsResourceExhausted(named)
                                   ? TooLarge(std::string(named.message()))
                                   : named);
    }
  }
  return absl::OkStatus();
}

bool ImageOffsetsAreValid(const Message& message) {
  const std::vector<uint32_t>& offsets = message.image_offsets;
  const std::string& text = message.content;
  const auto between_characters = [&](uint32_t offset) {
    return offset <= text.size() && (text[offset] & 0xC0) != 0x80;
  };
  return offsets.empty() || (offsets.size() == message.images.size() &&
                             std::ranges::is_sorted(offsets) &&
                             std::ranges::all_of(offsets, between_characters));
}

size_t CountOccurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos;
       at = text.find(part, at + part.size())) {
    ++count;
  }
  return count;
}

// It could stand in for a marker that the template left out.
absl::Status RefuseSpelledToken(std::span<const Message> messages,
                                const std::string& token) {
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].content.find(token) == std::string::npos) continue;
    return Blame("messages",
                 Invalid("messages[%d].content spells %s, which in a request "
                         "with images is reserved for them",
                         i, token));
  }
  return absl::OkStatus();
}

// Empty unless each run of image tokens is whole, and stands between its tags.
std::vector<PromptImage> FindImageRuns(std::span<const TokenId> prompt,
                                       const ImageFormat& format) {
  std::vector<PromptImage> images;
  const auto is_image = [&](TokenId token) { return token == format.token; };
  auto run = std::ranges::find_if(prompt, is_image);
  while (run != prompt.end()) {
    const auto end = std::find_if_not(run, prompt.end(), is_image);
    if (end - run != format.tokens || run == prompt.begin() ||
        *(run - 1) != format.open) {
      return {};
    }
    images.push_back({.position = static_cast<int>(run - prompt.begin())});
    run = std::find_if(end, prompt.end(), is_image);
  }
  return images;
}

}  // namespace

size_t CountImages(std::span<const Message> messages) {
  size_t count = 0;
  for (const Message& message : messages) count += message.images.size();
  return count;
}

absl::Status CheckImageLists(std::span<const Message> messages,
                             bool accepts_images) {
  size_t count = 0;
  RETURN_IF_ERROR(ForEachImage(messages, [&](const std::string& /*file*/) {
    if (!accepts_images) return Invalid("this model does not accept images");
    if (++count <= kMaxRequestImages) return absl::OkStatus();
    return TooLarge(
        absl::StrFormat("the request has %d images, over the limit of %d",
                        CountImages(messages), kMaxRequestImages));
  }));
  for (size_t i = 0; i < messages.size(); ++i) {
    if (ImageOffsetsAreValid(messages[i])) continue;
    return Blame("messages",
                 Invalid("messages[%d].image_offsets must be empty, or give "
                         "each image a place in the content, in order and "
                         "between characters",
                         i));
  }
  return absl::OkStatus();
}

absl::Status CheckImageHeaders(std::span<const Message> messages) {
  int64_t pixels = 0;
  return ForEachImage(messages, [&](const std::string& file) -> absl::Status {
    ASSIGN_OR_RETURN(const image::Header header, image::ReadHeader(file));
    pixels += header.width * header.height;
    if (pixels <= kMaxRequestPixels) return absl::OkStatus();
    return TooLarge(absl::StrFormat(
        "with it the request's images have %d pixels, over the limit of %d; "
        "scale them down",
        pixels, kMaxRequestPixels));
  });
}

absl::StatusOr<std::string> ExpandImageMarkers(
    std::string_view rendered, std::span<const Message> messages,
    const ImageFormat& format, const Tokenizer& tokenizer) {
  const std::string open = tokenizer.TokenBytes(format.open);
  const std::string token = tokenizer.TokenBytes(format.token);
  const std::string close = tokenizer.TokenBytes(format.close);
  if (open.empty() || token.empty() || close.empty()) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the model's tokenizer lacks one of the image tokens that "
                 "config.json names: %d, %d and %d",
                 format.open, format.token, format.close);
  }
  RETURN_IF_ERROR(RefuseSpelledToken(messages, open));
  RETURN_IF_ERROR(RefuseSpelledToken(messages, token));
  const size_t markers = CountOccurrences(rendered, open);
  if (markers != CountImages(messages)) {
    return Blame("messages",
                 Invalid("the chat template wrote %s %d times for %d images; "
                         "it may show images only in some roles' messages",
                         open, markers, CountImages(messages)));
  }
  std::string expanded = format.margin + open;
  for (int i = 0; i < format.tokens; ++i) expanded += token;
  expanded += close + format.margin;
  std::string text(rendered);
  absl::StrReplaceAll({{open, expanded}}, &text);
  return text;
}

int64_t PixelBytes(const ImageFormat& format) {
  return int64_t{image::kChannels} * format.width * format.height;
}

absl::StatusOr<std::vector<PromptImage>> DecodePromptImages(
    std::span<const TokenId> prompt, std::span<const Message> messages,
    const ImageFormat& format, const BulkBudget::Account& account,
    absl::FunctionRef<bool()> cancelled) {
  std::vector<PromptImage> images = FindImageRuns(prompt, format);
  if (images.size() != CountImages(messages)) {
    return Blame("messages",
                 Invalid("the prompt does not have a run of %d image tokens "
                         "for each image and no other; in a request with "
                         "images, no text may spell that token",
                         format.tokens));
  }
  const int64_t bytes = std::ssize(images) * PixelBytes(format);
  RETURN_IF_ERROR(
      Blame("messages", account.Charge(bytes, "the images' pixels")));
  auto next = images.begin();
  RETURN_IF_ERROR(
      ForEachImage(messages, [&](const std::string& file) -> absl::Status {
        ASSIGN_OR_RETURN(std::vector<uint8_t> pixels,
                         image::Decode(file, format, cancelled));
        (next++)->pixels = std::make_shared<ImagePixels>(std::move(pixels));
        return absl::OkStatus();
      }));
  return images;
}

}  // namespace lockstep
