#ifndef LOCKSTEP_WORKER_KEYED_IMAGE_H_
#define LOCKSTEP_WORKER_KEYED_IMAGE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/image.h"

namespace lockstep {

// The SHA-256 of an image's pixels, which stands for it in the prefix cache.
using ImageDigest = std::array<uint8_t, 32>;

// Takes milliseconds an image, so it is not for the engine's thread.
std::vector<ImageDigest> DigestImages(std::span<const PromptImage> images);

// An image that fits its prompt and the model.
struct KeyedImage {
  int begin = 0;  // The positions of its tokens.
  int end = 0;
  std::shared_ptr<const std::vector<uint8_t>> pixels;
  ImageDigest digest = {};
};

// InvalidArgument, naming the image and its fault. `digests` are the images'.
absl::StatusOr<std::vector<KeyedImage>> KeyImages(
    std::span<const PromptImage> images, std::span<const ImageDigest> digests,
    std::span<const TokenId> prompt, const std::optional<ImageFormat>& format);

// Those of `images`, which are in order, that have tokens from `position` on.
std::span<const KeyedImage> ImagesFrom(std::span<const KeyedImage> images,
                                       int64_t position);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_KEYED_IMAGE_H_
