#ifndef LOCKSTEP_SERVICES_IMAGE_CODEC_H_
#define LOCKSTEP_SERVICES_IMAGE_CODEC_H_

#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "services/image/header.h"
#include "services/image/resizer.h"

// The two formats. Read…Header() walks a file's outline and checks no size.
// Decode…() takes a header that is within the limits, and fails if it is
// cancelled.
namespace lockstep::image {

absl::StatusOr<Header> ReadPngHeader(std::string_view file);
absl::Status DecodePng(std::string_view file, const Header& header,
                       absl::FunctionRef<bool()> cancelled, Resizer& resizer);

absl::StatusOr<Header> ReadJpegHeader(std::string_view file);
absl::Status DecodeJpeg(std::string_view file, const Header& header,
                        absl::FunctionRef<bool()> cancelled, Resizer& resizer);

// libpng and libjpeg need an error handler that does not return. It leaves by
// Escape(), so no frame between it and Try() may have anything to destroy.
class ErrorExit {
 public:
  // False if `work` escaped.
  bool Try(absl::FunctionRef<void()> work) {
    if (setjmp(point_) != 0) return false;  // NOLINT: the libraries' protocol.
    work();
    return true;
  }

  [[noreturn]] void Escape(const char* reason) {
    reason_ = reason;
    std::longjmp(point_, 1);  // NOLINT: the libraries' protocol.
  }

  const std::string& reason() const { return reason_; }

 private:
  std::jmp_buf point_{};
  std::string reason_;
};

// `value` times `share` 255ths, to the nearest.
inline uint8_t ScaleByte(int value, int share) {
  return static_cast<uint8_t>(((value * share) + 127) / 255);
}

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_CODEC_H_
