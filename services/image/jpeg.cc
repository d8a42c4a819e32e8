#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>
#include <vector>

// These need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/status_macros.h"
#include "services/image/bytes.h"
#include "services/image/codec.h"

namespace lockstep::image {
namespace {

// The second bytes of markers.
constexpr uint32_t kBaselineFrame = 0xC0;
constexpr uint32_t kProgressiveFrame = 0xC2;
constexpr uint32_t kStartOfScan = 0xDA;
constexpr uint32_t kApplication1 = JPEG_APP0 + 1;

// Of that range, three are tables or reserved.
bool StartsFrame(uint32_t marker) {
  return marker >= kBaselineFrame && marker <= 0xCF && marker != 0xC4 &&
         marker != 0xC8 && marker != 0xCC;
}

// Otherwise it is an escape or padding in a scan, a restart, or the start.
bool HasLength(uint32_t marker) {
  return marker > 1 && marker != 0xFF &&
         (marker < JPEG_RST0 || marker > JPEG_EOI);
}

// What the segments of a file say.
struct JpegOutline {
  absl::Status Add(uint32_t marker, std::string_view data) {
    if (marker == kStartOfScan && ++scans > kMaxJpegScans) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "the JPEG has over the limit of %d scans", kMaxJpegScans);
    }
    if (marker == kApplication1 && scans == 0) {
      if (exif.empty() && data.starts_with(kExifPrefix)) {
        exif = data.substr(kExifPrefix.size());
      }
      if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
    }
    if (!StartsFrame(marker) || !frame.empty()) return absl::OkStatus();
    frame = data;
    if (marker <= kProgressiveFrame && NumberAt(data, 0, 1) == 8) {
      return absl::OkStatus();
    }
    return Invalid(
        "the JPEG must be baseline or progressive, with Huffman codes and 8 "
        "bits a sample");
  }

  std::string_view frame;
  std::string_view exif;
  std::string_view xmp;
  int scans = 0;
};

// Reads one file through libjpeg.
class JpegReader {
 public:
  JpegReader(std::string_view file, absl::FunctionRef<bool()> cancelled)
      : file_(file), cancelled_(cancelled) {
    jpeg_.client_data = this;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  absl::Status Run(const Header& header, Resizer& resizer) {
    const bool read = exit_.Try([&] {
      Start(header);
      ReadRows(resizer);
    });
    return read ? absl::OkStatus()
                : Invalid("the JPEG is corrupt: %s", exit_.reason());
  }

 private:
  static JpegReader& Of(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  static void OnError(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    jpeg->err->format_message(jpeg, message.data());
    Of(jpeg).exit_.Escape(message.data());
  }

  // After most warnings libjpeg would make up pixels. Cameras cause these few,
  // which lose nothing.
  static void OnMessage(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL) {
      OnError(jpeg);
    }
  }

  static void OnProgress(j_common_ptr jpeg) {
    JpegReader& self = Of(jpeg);
    if (self.cancelled_()) self.exit_.Escape("cancelled");
    // Bad lengths can hide scans from the outline.
    if (self.jpeg_.input_scan_number > kMaxJpegScans) {
      self.exit_.Escape("it has too many scans");
    }
  }

  void Start(const Header& header) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file_.data()),
                 file_.size());
    jpeg_read_header(&jpeg_, TRUE);
    if (std::cmp_not_equal(jpeg_.image_width, header.width) ||
        std::cmp_not_equal(jpeg_.image_height, header.height)) {
      exit_.Escape("it has two sizes");
    }
    if (jpeg_.out_color_space != JCS_CMYK) jpeg_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg_);
    row_.resize(size_t{jpeg_.output_width} * jpeg_.output_components);
  }

  void ReadRows(Resizer& resizer) {
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = row_.data();
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (jpeg_.out_color_space == JCS_CMYK) InksToRgb();
      resizer.AddRow(row_);
    }
  }

  // In place. As Adobe's programs write it, 255 is no ink.
  void InksToRgb() {
    constexpr size_t kInks = 4;
    for (size_t i = 0; i < jpeg_.output_width; ++i) {
      const uint8_t light = row_[(kInks * i) + kChannels];
      for (size_t channel = 0; channel < kChannels; ++channel) {
        row_[(kChannels * i) + channel] =
            ScaleByte(row_[(kInks * i) + channel], light);
      }
    }
  }

  std::string_view file_;
  absl::FunctionRef<bool()> cancelled_;
  ErrorExit exit_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
  std::vector<uint8_t> row_;
};

}  // namespace

absl::StatusOr<Header> ReadJpegHeader(std::string_view file) {
  JpegOutline outline;
  size_t at = 0;
  while (true) {
    at = file.find('\xFF', at);
    if (at == std::string_view::npos) return Invalid("the JPEG is truncated");
    const uint32_t marker = NumberAt(file, ++at, 1);
    if (marker == JPEG_EOI) break;
    if (!HasLength(marker)) continue;
    const size_t length = std::max(NumberAt(file, ++at, 2), 2U);
    if (length > file.size() - at) return Invalid("the JPEG is truncated");
    RETURN_IF_ERROR(outline.Add(marker, file.substr(at + 2, length - 2)));
    at += length;
  }
  if (outline.frame.empty() || outline.scans == 0) {
    return Invalid("the JPEG is corrupt: it has no frame or no scan");
  }
  return Header{.width = NumberAt(outline.frame, 3, 2),
                .height = NumberAt(outline.frame, 1, 2),
                .orientation = ReadOrientation(outline.exif, outline.xmp)};
}

absl::Status DecodeJpeg(std::string_view file, const Header& header,
                        absl::FunctionRef<bool()> cancelled, Resizer& resizer) {
  return JpegReader(file, cancelled).Run(header, resizer);
}

}  // namespace lockstep::image
