#ifndef LOCKSTEP_SERVICES_IMAGE_HEADER_H_
#define LOCKSTEP_SERVICES_IMAGE_HEADER_H_

#include <cstddef>
#include <cstdint>

#include "services/image/orientation.h"

namespace lockstep::image {

// The limits on one file.
inline constexpr size_t kMaxFileBytes = size_t{32} << 20;
inline constexpr int64_t kMaxSide = 16'384;
inline constexpr int64_t kMaxPixels = int64_t{1} << 26;
// Each scan is a pass over the image, however few its bytes.
inline constexpr int kMaxJpegScans = 64;

// What a file says of its pixels, as they are stored.
struct Header {
  int64_t width = 0;
  int64_t height = 0;
  Orientation orientation;
};

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_HEADER_H_
