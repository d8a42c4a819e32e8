#include "services/image/image_file.h"

#include <array>
#include <utility>

#include "core/status_macros.h"
#include "services/image/codec.h"
#include "services/image/resizer.h"

namespace lockstep::image {
namespace {

bool IsPng(std::string_view file) {
  return file.starts_with("\x89PNG\r\n\x1A\n");
}
bool IsJpeg(std::string_view file) { return file.starts_with("\xFF\xD8\xFF"); }

absl::Status RefuseFormat(std::string_view file) {
  struct Signature {
    size_t offset;
    std::string_view bytes;
    const char* name;
  };
  constexpr auto kOthers = std::to_array<Signature>({{0, "GIF8", "GIF"},
                                                     {8, "WEBP", "WebP"},
                                                     {4, "ftypavif", "AVIF"},
                                                     {4, "ftypheic", "HEIC"},
                                                     {0, "II*", "TIFF"},
                                                     {0, "BM", "BMP"}});
  if (file.empty()) return Invalid("the image is empty");
  for (const auto& [offset, bytes, name] : kOthers) {
    if (file.size() > offset && file.substr(offset).starts_with(bytes)) {
      return Invalid("the image must be a PNG or a JPEG, not %s", name);
    }
  }
  return Invalid("the image must be a PNG or a JPEG, and starts like neither");
}

absl::Status CheckSize(const Header& header) {
  const auto [width, height, orientation] = header;
  if (width == 0 || height == 0) return Invalid("the image has no pixels");
  if (width <= kMaxSide && height <= kMaxSide && width * height <= kMaxPixels) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kResourceExhausted,
               "the image has %d x %d pixels, over the limit of %d on a side "
               "or %d in all; scale it down",
               width, height, kMaxSide, kMaxPixels);
}

}  // namespace

absl::StatusOr<Header> ReadHeader(std::string_view file) {
  if (file.size() > kMaxFileBytes) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the image has %d bytes, over the limit of %d", file.size(),
                 kMaxFileBytes);
  }
  if (!IsPng(file) && !IsJpeg(file)) return RefuseFormat(file);
  ASSIGN_OR_RETURN(const Header header,
                   IsPng(file) ? ReadPngHeader(file) : ReadJpegHeader(file));
  RETURN_IF_ERROR(CheckSize(header));
  return header;
}

absl::StatusOr<std::vector<uint8_t>> Decode(
    std::string_view file, const ImageFormat& format,
    absl::FunctionRef<bool()> cancelled) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  Resizer resizer(header, format);
  const auto decode = IsPng(file) ? DecodePng : DecodeJpeg;
  const absl::Status decoded = decode(file, header, cancelled, resizer);
  if (decoded.ok()) return std::move(resizer).TakePixels();
  return cancelled() ? absl::CancelledError("decoding was cancelled") : decoded;
}

}  // namespace lockstep::image
