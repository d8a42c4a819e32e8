#include "ops/check/machine_report.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/file.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "ops/collectives/shared_memory.h"
#include "ops/device.h"

namespace lockstep::ops {
namespace {

std::vector<Finding> (*gpu_report)() = [] {
  return std::vector<Finding>{{"CUDA", "this build has no CUDA support"}};
};

// Those that matter to inference, as Linux spells them for x86-64 and Arm.
constexpr auto kNotableFeatures = std::to_array<std::string_view>(
    {"avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl",
     "avx512_vnni", "avx512_bf16", "amx_bf16", "asimd", "asimddp", "bf16",
     "i8mm", "sve", "sve2"});

// The value of the first line of /proc/cpuinfo that has `key`, or else "".
std::string CpuInfo(const std::string& text, absl::string_view key) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const size_t colon = line.find(':');
    if (colon != absl::string_view::npos &&
        absl::StripAsciiWhitespace(line.substr(0, colon)) == key) {
      return std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
  }
  return "";
}

std::string Processor(const std::string& info) {
  const std::string model = CpuInfo(info, "model name");
  const int cores = UsableCores();
  return absl::StrFormat("%s%s%d usable core%s", model,
                         model.empty() ? "" : ", ", cores,
                         cores == 1 ? "" : "s");
}

std::string Features(const std::string& info) {
  std::vector<std::string> features =
      absl::StrSplit(CpuInfo(info, "flags") + CpuInfo(info, "Features"), ' ');
  std::erase_if(features, [](const std::string& feature) {
    return std::ranges::count(kNotableFeatures, feature) == 0;
  });
  return features.empty() ? "none of note" : absl::StrJoin(features, " ");
}

std::string CpuKernels() {
  const absl::StatusOr<Device*> cpu = FindDevice("cpu");
  return cpu.ok() ? (*cpu)->kind() : std::string(cpu.status().message());
}

// Makes and joins a group, as the ranks of a replica do.
absl::Status TrySharedMemory() {
  ASSIGN_OR_RETURN(const SharedMemoryLeader leader,
                   CreateSharedMemoryGroup(2, std::chrono::seconds(1)));
  return JoinSharedMemoryGroup(leader.ticket, 1).status();
}

}  // namespace

bool RegisterGpuReport(std::vector<Finding> (*report)()) {
  gpu_report = report;
  return true;
}

std::vector<Finding> MachineReport() {
  const std::string info = ReadTextFile("/proc/cpuinfo").value_or("");
  const MemoryBudget memory = UsableMemory();
  const absl::Status shared = TrySharedMemory();
  std::vector<Finding> findings = {
      {"processor", Processor(info)},
      {"features", Features(info)},
      {"CPU kernels", CpuKernels()},
      {"memory", absl::StrFormat("%d MB, of which %d MB are available",
                                 memory.total_bytes / 1'000'000,
                                 memory.available_bytes / 1'000'000)},
      {"shared memory",
       shared.ok() ? "works, and needs no room in /dev/shm"
                   : absl::StrFormat("fails, and so will --tp above 1: %s",
                                     shared.message())}};
  std::ranges::move(gpu_report(), std::back_inserter(findings));
  return findings;
}

}  // namespace lockstep::ops
