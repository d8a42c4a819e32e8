#ifndef LOCKSTEP_TELEMETRY_EXPOSITION_H_
#define LOCKSTEP_TELEMETRY_EXPOSITION_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "telemetry/series.h"

// What a scrape of this process gets. All of it is thread-safe.
namespace lockstep::telemetry {

inline constexpr std::string_view kMetricsContentType =
    "text/plain; version=0.0.4; charset=utf-8";

// The series of this process and of every ExtraMetrics, in Prometheus's text
// format. Of those with equal names and labels, only the first is kept.
std::string RenderMetrics();

// Adds `labels` to each series of this process that lacks them.
void SetProcessLabels(Labels labels);

// The series of this process alone, for another's ExtraMetrics. It is one line.
std::string SnapshotMetrics();

// While it lives, RenderMetrics() adds the snapshots that `source` gives, and
// skips any that is damaged. `source` runs on the thread that renders, one call
// at a time, so it should not wait. The destructor waits for a running call.
class ExtraMetrics {
 public:
  using Source = std::function<std::vector<std::string>()>;

  explicit ExtraMetrics(Source source);
  ExtraMetrics(const ExtraMetrics&) = delete;
  ExtraMetrics& operator=(const ExtraMetrics&) = delete;
  ~ExtraMetrics();

 private:
  const Source source_;
};

// While it lives, `refresh` runs before the series are read, for gauges that
// mirror some other state. It is called as an ExtraMetrics's source is.
class BeforeScrape {
 public:
  explicit BeforeScrape(std::function<void()> refresh);
  BeforeScrape(const BeforeScrape&) = delete;
  BeforeScrape& operator=(const BeforeScrape&) = delete;
  ~BeforeScrape();

 private:
  const std::function<void()> refresh_;
};

}  // namespace lockstep::telemetry

#endif  // LOCKSTEP_TELEMETRY_EXPOSITION_H_
