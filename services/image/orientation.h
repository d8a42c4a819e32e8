#ifndef LOCKSTEP_SERVICES_IMAGE_ORIENTATION_H_
#define LOCKSTEP_SERVICES_IMAGE_ORIENTATION_H_

#include <string_view>

namespace lockstep::image {

// What turns a stored image upright, in this order.
struct Orientation {
  bool reverse_columns = false;
  bool reverse_rows = false;
  bool transpose = false;
};

// What stands before the EXIF data in a JPEG.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// From a file's EXIF data, or else from its XMP packet. Either may be empty.
// What is malformed leaves the image as it is stored, as viewers do.
Orientation ReadOrientation(std::string_view exif, std::string_view xmp);

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_ORIENTATION_H_
