#include "core/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/file.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Empty if the file is absent.
std::vector<std::string> Words(const fs::path& file) {
  return absl::StrSplit(ReadTextFile(file).value_or(""), absl::ByAnyChar(" \n"),
                        absl::SkipEmpty());
}

// "max" and -1 mean that there is no limit.
std::optional<int64_t> NumberAt(const std::vector<std::string>& words,
                                size_t index) {
  int64_t number = 0;
  if (index >= words.size() || !absl::SimpleAtoi(words[index], &number) ||
      number < 0) {
    return std::nullopt;
  }
  return number;
}

std::optional<int64_t> Number(const fs::path& file, size_t index = 0) {
  return NumberAt(Words(file), index);
}

// The number after the word `key`.
std::optional<int64_t> Field(const fs::path& file, const std::string& key) {
  const std::vector<std::string> words = Words(file);
  return NumberAt(words, std::ranges::find(words, key) - words.begin() + 1);
}

// The folders of this process's cgroups for `controller`, and their ancestors.
// Inside a container some do not exist, and the mount point is the cgroup.
std::vector<fs::path> CgroupFolders(const fs::path& root,
                                    const std::string& controller) {
  std::vector<fs::path> folders;
  const std::string table =
      ReadTextFile(root / "proc/self/cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    // "id:controllers:path", where version 2 lists no controllers.
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::set<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !controllers.contains(controller)) continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

int CoresInAffinityMask(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  }
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings = absl::StrFormat(
        "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    cores.insert(ReadTextFile(root / siblings).value_or(siblings));
  }
  return static_cast<int>(cores.size());
}

}  // namespace

int UsableCores(const fs::path& root) {
  int64_t cores = CoresInAffinityMask(root);
  // Rounded down: a throttled thread holds up all that wait for it.
  const auto apply = [&](std::optional<int64_t> quota,
                         std::optional<int64_t> period) {
    if (quota && period && *period > 0) {
      cores = std::min(cores, *quota / *period);
    }
  };
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    apply(Number(folder / "cpu.max", 0), Number(folder / "cpu.max", 1));
    apply(Number(folder / "cpu.cfs_quota_us"),
          Number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

MemoryBudget UsableMemory(const fs::path& root) {
  const int64_t physical_kb =
      sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 1024;
  const fs::path meminfo = root / "proc/meminfo";
  const int64_t total_kb = Field(meminfo, "MemTotal:").value_or(physical_kb);
  MemoryBudget budget = {
      .total_bytes = 1024 * total_kb,
      .available_bytes =
          1024 * Field(meminfo, "MemAvailable:").value_or(total_kb)};

  const auto apply = [&](std::optional<int64_t> limit,
                         std::optional<int64_t> anonymous) {
    if (!limit) return;
    budget.total_bytes = std::min(budget.total_bytes, *limit);
    budget.available_bytes =
        std::min(budget.available_bytes, *limit - anonymous.value_or(0));
  };
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    const fs::path stat = folder / "memory.stat";
    apply(Number(folder / "memory.max"), Field(stat, "anon"));
    apply(Number(folder / "memory.limit_in_bytes"), Field(stat, "total_rss"));
  }
  return budget;
}

}  // namespace lockstep
