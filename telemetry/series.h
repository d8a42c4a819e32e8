#ifndef LOCKSTEP_TELEMETRY_SERIES_H_
#define LOCKSTEP_TELEMETRY_SERIES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
struct MetricFamily;
}  // namespace prometheus

// Handles to this process's Prometheus series. Those with equal names and
// labels share one series, which is exported while any of them lives. All are
// thread-safe, and only their constructors allocate.
namespace lockstep::telemetry {

using Labels = std::map<std::string, std::string>;

class Counter {
 public:
  Counter(const std::string& name, const std::string& help,
          const Labels& labels);
  void Add(double amount = 1) const;

 private:
  std::shared_ptr<prometheus::Counter> series_;
};

class Gauge {
 public:
  Gauge(const std::string& name, const std::string& help, const Labels& labels);
  void Set(double value) const;
  void Add(double amount) const;

 private:
  std::shared_ptr<prometheus::Gauge> series_;
};

// One holder's part of a gauge that several add up to, as two versions of a
// model do during an upgrade. It takes its part along when it goes. Unlike the
// handles, it is only thread-compatible.
class GaugeShare {
 public:
  explicit GaugeShare(Gauge gauge) : gauge_(std::move(gauge)) {}
  GaugeShare(const GaugeShare&) = delete;
  GaugeShare& operator=(const GaugeShare&) = delete;
  ~GaugeShare() { Set(0); }

  void Set(int64_t value);

 private:
  const Gauge gauge_;
  int64_t value_ = 0;
};

class Histogram {
 public:
  Histogram(const std::string& name, const std::string& help,
            const Labels& labels, std::span<const double> upper_bounds);
  void Observe(double value) const;

 private:
  std::shared_ptr<prometheus::Histogram> series_;
};

// The present values of all the series.
std::vector<prometheus::MetricFamily> CollectSeries();

}  // namespace lockstep::telemetry

#endif  // LOCKSTEP_TELEMETRY_SERIES_H_
