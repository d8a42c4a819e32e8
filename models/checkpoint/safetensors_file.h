#ifndef LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_FILE_H_
#define LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/file.h"

namespace lockstep {

// One .safetensors file: an 8-byte length, a JSON header, and the data. It is
// read rather than mapped, so it adds nothing to a rank's memory, and a file
// that shrinks gives an error and no signal. Thread-safe.
class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;  // As the format spells it, such as "BF16".
    std::vector<int64_t> shape;
    int64_t offset = 0;  // From the start of the file.
    int64_t bytes = 0;
  };

  // Checks that every entry lies inside the file. Errors name the file.
  static absl::StatusOr<SafetensorsFile> Open(
      const std::filesystem::path& path);

  const std::string& path() const { return path_; }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const;

 private:
  absl::Status ReadHeader(int64_t file_size);

  std::string path_;
  FileDescriptor file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_FILE_H_
