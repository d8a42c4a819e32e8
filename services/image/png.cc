#include <png.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "services/image/bytes.h"
#include "services/image/codec.h"

namespace lockstep::image {
namespace {

constexpr size_t kPngSignatureBytes = 8;
constexpr size_t kRgbaChannels = 4;

// Reads one file through libpng.
class PngReader {
 public:
  PngReader(std::string_view file, absl::FunctionRef<bool()> cancelled)
      : unread_(file),
        cancelled_(cancelled),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr,
                                    nullptr)),
        info_(png_create_info_struct(png_)) {
    CHECK(info_ != nullptr);
    png_set_error_fn(png_, this, OnError, [](png_structp, png_const_charp) {});
    png_set_read_fn(png_, this, OnRead);
  }
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Run(const Header& header, Resizer& resizer) {
    const bool read = exit_.Try([&] {
      Start(header);
      ReadRows(header.height, resizer);
    });
    return read ? absl::OkStatus()
                : Invalid("the PNG is corrupt: %s", exit_.reason());
  }

 private:
  static void OnError(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->exit_.Escape(message);
  }

  static void OnRead(png_structp png, png_bytep out, size_t bytes) {
    PngReader& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    if (bytes > self.unread_.size()) self.exit_.Escape("it ends too soon");
    if (bytes > self.allowance_) {
      self.exit_.Escape("it has far more data than its pixels need");
    }
    self.allowance_ -= bytes;
    std::copy_n(self.unread_.begin(), bytes, out);
    self.unread_.remove_prefix(bytes);
  }

  // Has every kind of PNG come as RGBA.
  void Start(const Header& header) {
    // All but the pixels, the palette and the transparency is skipped, so no
    // text or profile is inflated.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    if (std::cmp_not_equal(png_get_image_width(png_, info_), header.width) ||
        std::cmp_not_equal(png_get_image_height(png_, info_), header.height)) {
      exit_.Escape("it has two sizes");
    }
    deep_grey_ = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY &&
                 png_get_bit_depth(png_, info_) == 16;
    png_set_expand(png_);
    if (!deep_grey_) png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    rgb_.resize(kChannels * header.width);
  }

  // An interlaced image has no whole row until its last pass, so it is held.
  void ReadRows(int64_t height, Resizer& resizer) {
    constexpr size_t kSpareBytes = 256 << 10;
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    rows_.resize(passes_ > 1 ? height : 1);
    for (int pass = 1; pass <= passes_; ++pass) {
      for (int64_t y = 0; y < height; ++y) {
        if (cancelled_()) exit_.Escape("cancelled");
        std::vector<uint8_t>& row = rows_[y % rows_.size()];
        row.resize(row_bytes);
        // With the last row, libpng inflates all that follows it.
        allowance_ = (4 * row_bytes) + kSpareBytes;
        png_read_row(png_, row.data(), nullptr);
        if (pass < passes_) continue;
        LayOverWhite(row);
        resizer.AddRow(rgb_);
      }
    }
  }

  void LayOverWhite(std::span<uint8_t> row) {
    const size_t pixels = rgb_.size() / kChannels;
    // Pillow clips 16-bit grey, where it takes the high byte of other kinds.
    for (size_t i = 0; deep_grey_ && i < kRgbaChannels * pixels; ++i) {
      row[i] = row[2 * i] > 0 ? 255 : row[(2 * i) + 1];
    }
    const uint8_t* in = row.data();
    uint8_t* out = rgb_.data();
    for (size_t i = 0; i < pixels; ++i, in += kRgbaChannels) {
      for (size_t channel = 0; channel < kChannels; ++channel) {
        *out++ = 255 - ScaleByte(255 - in[channel], in[kChannels]);
      }
    }
  }

  std::string_view unread_;
  size_t allowance_ = kMaxFileBytes;  // What libpng may read before it returns.
  absl::FunctionRef<bool()> cancelled_;
  ErrorExit exit_;
  png_structp png_;
  png_infop info_;
  bool deep_grey_ = false;
  int passes_ = 1;
  std::vector<std::vector<uint8_t>> rows_;
  std::vector<uint8_t> rgb_;
};

}  // namespace

absl::StatusOr<Header> ReadPngHeader(std::string_view file) {
  constexpr size_t kFrameBytes = 12;  // A chunk's length, type and checksum.
  std::string_view rest = file.substr(kPngSignatureBytes);
  std::string_view size;
  std::string_view exif;
  std::string_view xmp;
  while (true) {
    const size_t length = NumberAt(rest, 0, 4);
    if (rest.size() < kFrameBytes + length) {
      return Invalid("the PNG is truncated");
    }
    const std::string_view type = rest.substr(4, 4);
    const std::string_view data = rest.substr(8, length);
    if (size.empty()) {
      if (type != "IHDR" || length != 13) {
        return Invalid("the PNG is corrupt: it starts with no valid IHDR");
      }
      size = data;
    }
    if (type == "IEND") break;
    if (type == "eXIf") exif = data;
    if (type == "iTXt" && data.starts_with("XML:com.adobe.xmp")) xmp = data;
    rest.remove_prefix(kFrameBytes + length);
  }
  // Some writers keep the prefix that it has in a JPEG.
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  return Header{.width = NumberAt(size, 0, 4),
                .height = NumberAt(size, 4, 4),
                .orientation = ReadOrientation(exif, xmp)};
}

absl::Status DecodePng(std::string_view file, const Header& header,
                       absl::FunctionRef<bool()> cancelled, Resizer& resizer) {
  return PngReader(file, cancelled).Run(header, resizer);
}

}  // namespace lockstep::image
