#include "services/backends/gpu_files.h"

#include <string>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace lockstep {
namespace {

int CountGpuFiles(const std::filesystem::path& dev) {
  std::error_code error;
  int count = 0;
  for (std::filesystem::directory_iterator entry(dev, error), end; entry != end;
       entry.increment(error)) {
    const std::string file = entry->path().filename();
    absl::string_view name = file;
    int minor = 0;
    if (absl::ConsumePrefix(&name, "nvidia") &&
        absl::SimpleAtoi(name, &minor)) {
      ++count;
    }
  }
  return count;
}

}  // namespace

bool HasGpuFiles(const std::filesystem::path& dev,
                 const char* visible_devices) {
  const int count = CountGpuFiles(dev);
  if (count == 0 || visible_devices == nullptr) return count > 0;
  // The driver stops at the first entry that names no GPU.
  const absl::string_view list = visible_devices;
  if (absl::StartsWith(list, "GPU-") || absl::StartsWith(list, "MIG-")) {
    return true;
  }
  int first = 0;
  return absl::SimpleAtoi(list.substr(0, list.find(',')), &first) &&
         first >= 0 && first < count;
}

}  // namespace lockstep
