#include "telemetry/process_series.h"

#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>

#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/registry.h"

namespace lockstep::telemetry {
namespace {

const auto kProcessStart = std::chrono::system_clock::now();

double ResidentBytes() {
  double virtual_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

std::vector<prometheus::MetricFamily> CollectProcessSeries() {
  prometheus::Registry registry;
  const auto add = [&registry](auto builder, const char* name, const char* help,
                               double value, const Labels& labels = {}) {
    builder.Name(name).Help(help).Register(registry).Add(labels).Increment(
        value);
  };
  add(prometheus::BuildGauge(), "lockstep_build_info",
      "Always 1. The label has the version.", 1,
      {{"version", LOCKSTEP_VERSION}});
  add(prometheus::BuildGauge(), "process_start_time_seconds",
      "When the process started, since the Unix epoch.",
      std::chrono::duration<double>(kProcessStart.time_since_epoch()).count());
  add(prometheus::BuildGauge(), "process_resident_memory_bytes",
      "Host memory that the process has resident.", ResidentBytes());
  add(prometheus::BuildCounter(), "process_cpu_seconds_total",
      "User and system processor time.",
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return registry.Collect();
}

}  // namespace lockstep::telemetry
