#ifndef LOCKSTEP_CORE_FILE_H_
#define LOCKSTEP_CORE_FILE_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace lockstep {

// Owns a POSIX file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

// The current `errno` as a status that reads "`what`: reason".
absl::Status ErrnoError(std::string_view what);

// Reads a file's bytes. Errors name the file: NotFound if it is absent,
// InvalidArgument if it is longer than `max_bytes`.
absl::StatusOr<std::string> ReadBinaryFile(const std::filesystem::path& path,
                                           size_t max_bytes);

// The same for text, which it returns as UTF-8. A byte order mark is dropped,
// and UTF-16 that has one is converted.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path,
                                         size_t max_bytes = size_t{256} << 20);

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_FILE_H_
