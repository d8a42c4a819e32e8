#include <zlib.h>

#include <string>

#include "core/logging.h"
#include "services/image/bytes.h"
#include "services/image/image_file.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

// A mutation would rarely keep a PNG's checksums in step with its chunks.
std::string WithRightChecksums(std::string file) {
  if (!file.starts_with("\x89PNG")) return file;
  for (size_t chunk = 8; chunk < file.size();) {
    const size_t length = image::NumberAt(file, chunk, 4);
    const size_t checksum = chunk + 8 + length;
    if (checksum + 4 > file.size()) break;
    const auto* typed = reinterpret_cast<const Bytef*>(&file[chunk + 4]);
    const uLong crc = crc32_z(0, typed, 4 + length);
    for (size_t i = 0; i < 4; ++i) {
      file[checksum + i] = static_cast<char>(crc >> (24 - (8 * i)));
    }
    chunk = checksum + 4;
  }
  return file;
}

}  // namespace

bool FuzzImage(std::string_view input) {
  constexpr int64_t kQuickPixels = 1 << 18;
  const std::string file = WithRightChecksums(std::string(input));
  const absl::StatusOr<image::Header> header = image::ReadHeader(file);
  if (!header.ok() || header->width * header->height > kQuickPixels) {
    return false;
  }
  const ImageFormat format = {
      .width = 11, .height = 5, .filter = ImageFormat::Filter::kBicubic};
  const auto pixels = image::Decode(file, format, [] { return false; });
  CHECK(IsUtf8(std::string(pixels.status().message())));
  if (!pixels.ok()) return false;
  CHECK(std::ssize(*pixels) == int64_t{3} * format.width * format.height);
  CHECK(absl::IsCancelled(
      image::Decode(file, format, [] { return true; }).status()));
  return true;
}

}  // namespace lockstep::testing
