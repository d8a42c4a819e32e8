#include "core/image.h"

#include <openssl/sha.h>

#include <utility>

namespace lockstep {

ImagePixels::ImagePixels(std::vector<uint8_t> rgb) : rgb_(std::move(rgb)) {
  SHA256(rgb_.data(), rgb_.size(), digest_.data());
}

}  // namespace lockstep
