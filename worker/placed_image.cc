#include "worker/placed_image.h"

#include <algorithm>

#include "core/status_macros.h"

namespace lockstep {
namespace {

// `number` counts from 1, and the image before it ends at `earliest`.
absl::Status CheckImage(size_t number, const PromptImage& image, int earliest,
                        std::span<const TokenId> prompt,
                        const ImageFormat& format) {
  const int64_t bytes =
      image.pixels == nullptr ? 0 : std::ssize(image.pixels->rgb());
  const int64_t expected = int64_t{3} * format.width * format.height;
  if (bytes != expected) {
    return Invalid(
        "image %d has %d bytes, but the model takes %d x %d RGB pixels, which "
        "are %d",
        number, bytes, format.width, format.height, expected);
  }
  if (image.position < earliest) {
    return Invalid(
        "image %d is at position %d, but must be at %d or later: images come "
        "in order, and do not overlap",
        number, image.position, earliest);
  }
  if (image.position > std::ssize(prompt) - format.tokens ||
      std::ranges::count(prompt.subspan(image.position, format.tokens),
                         format.token) != format.tokens) {
    return Invalid(
        "image %d is at position %d, but the prompt does not have %d image "
        "tokens (id %d) there",
        number, image.position, format.tokens, format.token);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<PlacedImage>> PlaceImages(
    std::span<const PromptImage> images, std::span<const TokenId> prompt,
    const std::optional<ImageFormat>& format) {
  std::vector<PlacedImage> placed;
  if (images.empty()) return placed;
  if (!format) return Invalid("the model takes no images");
  for (size_t i = 0; i < images.size(); ++i) {
    const PromptImage& image = images[i];
    RETURN_IF_ERROR(CheckImage(
        i + 1, image, placed.empty() ? 0 : placed.back().end, prompt, *format));
    placed.push_back(
        {image.position, image.position + format->tokens, image.pixels});
  }
  return placed;
}

std::span<const PlacedImage> ImagesFrom(std::span<const PlacedImage> images,
                                        int64_t position) {
  return {std::ranges::upper_bound(images, position, {}, &PlacedImage::end),
          images.end()};
}

}  // namespace lockstep
