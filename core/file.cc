#include "core/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/status_macros.h"

namespace lockstep {
namespace {

absl::StatusOr<std::string> Utf16ToUtf8(std::string utf16) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Invalid("the file is UTF-16; save it as UTF-8");
  }
  std::string utf8(utf16.size() * 2, '\0');
  char* in = utf16.data();
  char* out = utf8.data();
  size_t in_left = utf16.size();
  size_t out_left = utf8.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return Invalid("the file is not valid UTF-16");
  utf8.resize(utf8.size() - out_left);
  return utf8;
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

absl::Status ErrnoError(std::string_view what) {
  const int error = errno;
  return absl::ErrnoToStatus(error, std::string(what));
}

absl::StatusOr<std::string> ReadBinaryFile(const std::filesystem::path& path,
                                           size_t max_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError(path.native());

  std::string bytes;
  std::array<char, 1 << 16> block;
  while (true) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError(path.native());
    bytes.append(block.data(), count);
    if (bytes.size() > max_bytes) {
      return Invalid("%s: longer than the limit of %d bytes", path.native(),
                     max_bytes);
    }
  }
  return bytes;
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path,
                                         size_t max_bytes) {
  ASSIGN_OR_RETURN(std::string text, ReadBinaryFile(path, max_bytes));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return WithContext(Utf16ToUtf8(std::move(text)), path.native());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace lockstep
