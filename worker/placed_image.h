#ifndef LOCKSTEP_WORKER_PLACED_IMAGE_H_
#define LOCKSTEP_WORKER_PLACED_IMAGE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/image.h"

namespace lockstep {

// An image that fits its prompt and the model.
struct PlacedImage {
  int begin = 0;  // The positions of its tokens.
  int end = 0;
  std::shared_ptr<const ImagePixels> pixels;
};

// InvalidArgument, naming the image and its fault.
absl::StatusOr<std::vector<PlacedImage>> PlaceImages(
    std::span<const PromptImage> images, std::span<const TokenId> prompt,
    const std::optional<ImageFormat>& format);

// Those of `images`, which are in order, that have tokens from `position` on.
std::span<const PlacedImage> ImagesFrom(std::span<const PlacedImage> images,
                                        int64_t position);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_PLACED_IMAGE_H_
