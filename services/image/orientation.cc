#include "services/image/orientation.h"

#include <cstdint>
#include <optional>

#include "services/image/bytes.h"

namespace lockstep::image {
namespace {

// EXIF data is a TIFF file, whose first directory has the tag.
std::optional<uint32_t> ExifOrientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return std::nullopt;
  const ByteOrder order = exif[0] == 'M' ? ByteOrder::kBig : ByteOrder::kLittle;
  const size_t directory = NumberAt(exif, 4, 4, order);
  const size_t entries = NumberAt(exif, directory, 2, order);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + (i * kEntryBytes);
    if (NumberAt(exif, entry, 2, order) != kOrientationTag) continue;
    const bool is_long = NumberAt(exif, entry + 2, 2, order) == kLongType;
    return NumberAt(exif, entry + 8, is_long ? 4 : 2, order);
  }
  return std::nullopt;
}

// It is written as an attribute or as an element.
uint32_t XmpOrientation(std::string_view xmp) {
  for (const std::string_view key :
       {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t start = xmp.find(key);
    if (start == std::string_view::npos) continue;
    return NumberAt(xmp, start + key.size(), 1) - '0';
  }
  return 1;
}

}  // namespace

Orientation ReadOrientation(std::string_view exif, std::string_view xmp) {
  const uint32_t code = ExifOrientation(exif).value_or(XmpOrientation(xmp));
  return {.reverse_columns = code == 2 || code == 3 || code == 7 || code == 8,
          .reverse_rows = code == 3 || code == 4 || code == 6 || code == 7,
          .transpose = code >= 5 && code <= 8};
}

}  // namespace lockstep::image
