#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/file.h"
#include "core/logging.h"
#include "models/checkpoint/safetensors_file.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

// A mutation would rarely keep the length in step with the header.
std::string FileAround(std::string_view header) {
  constexpr size_t kDataBytes = 64;
  const uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof(length));
  return file.append(header).append(kDataBytes, '\0');
}

}  // namespace

// The input is a header if it starts with a brace, and otherwise a whole file.
bool FuzzSafetensors(std::string_view input) {
  const std::string content =
      input.starts_with('{') ? FileAround(input) : std::string(input);
  const FileDescriptor memory(memfd_create("fuzz", MFD_CLOEXEC));
  CHECK(write(memory.get(), content.data(), content.size()) ==
        std::ssize(content));
  const absl::StatusOr<SafetensorsFile> file =
      SafetensorsFile::Open("/proc/self/fd/" + std::to_string(memory.get()));
  if (!file.ok()) return false;

  for (const auto& [name, entry] : file->entries()) {
    CHECK(entry.bytes >= 0 && entry.bytes <= std::ssize(content));
    for (const int64_t size : entry.shape) CHECK(size >= 0);
    std::vector<std::byte> data(entry.bytes);
    CHECK(file->Read(entry.offset, data).ok());
  }
  return true;
}

}  // namespace lockstep::testing
