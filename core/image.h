#ifndef LOCKSTEP_CORE_IMAGE_H_
#define LOCKSTEP_CORE_IMAGE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/token.h"

namespace lockstep {

// How a model takes an image.
struct ImageFormat {
  enum class Filter : uint8_t { kBilinear, kBicubic };

  // Every image is stretched to this many pixels.
  int width = 0;
  int height = 0;
  Filter filter = Filter::kBilinear;

  // A chat template writes `open` for an image. In the prompt it becomes
  // `margin`, `open`, `tokens` times `token`, `close` and `margin`.
  int tokens = 0;
  TokenId open = 0;
  TokenId token = 0;
  TokenId close = 0;
  std::string margin;

  bool operator==(const ImageFormat&) const = default;
};

using ImageDigest = std::array<uint8_t, 32>;

// The pixels of an image, and the SHA-256 that stands for them in caches.
class ImagePixels {
 public:
  // Takes milliseconds, so it is not for an engine's thread, or under a lock.
  explicit ImagePixels(std::vector<uint8_t> rgb);

  // Red, green and blue of each pixel, row by row.
  const std::vector<uint8_t>& rgb() const { return rgb_; }
  const ImageDigest& digest() const { return digest_; }

 private:
  std::vector<uint8_t> rgb_;
  ImageDigest digest_ = {};
};

// An image as it stands in a prompt.
struct PromptImage {
  int position = 0;  // Of the first of its ImageFormat::tokens.
  // In the format's size. Copies of a request share them.
  std::shared_ptr<const ImagePixels> pixels;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_IMAGE_H_
