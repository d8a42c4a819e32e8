#ifndef LOCKSTEP_SERVICES_IMAGE_IMAGE_FILE_H_
#define LOCKSTEP_SERVICES_IMAGE_IMAGE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/image.h"
#include "services/image/header.h"

// Turns PNG and JPEG files into a model's pixels. Errors are InvalidArgument
// for a file that is corrupt or of another format, and ResourceExhausted for
// one past a limit. Nothing is printed.
namespace lockstep::image {

// Checks the file's outline and the limits, and decodes no pixel.
absl::StatusOr<Header> ReadHeader(std::string_view file);

// The bytes of ImagePixels: upright, laid over white, and stretched to the
// size of `format`, with the values that Pillow gives. `cancelled` is asked
// every row or so, and ends the work with Cancelled.
absl::StatusOr<std::vector<uint8_t>> Decode(
    std::string_view file, const ImageFormat& format,
    absl::FunctionRef<bool()> cancelled);

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_IMAGE_FILE_H_
