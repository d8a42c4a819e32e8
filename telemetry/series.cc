#include "telemetry/series.h"

#include <mutex>

#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace lockstep::telemetry {
namespace {

struct SeriesTable {
  std::mutex mutex;
  prometheus::Registry registry;
  std::map<const void*, int> holders;  // By series.
};

// Never destroyed: other threads may count while the process exits.
SeriesTable& Table() {
  static auto* const kTable = new SeriesTable;
  return *kTable;
}

template <typename Series, typename... Args>
std::shared_ptr<Series> Hold(prometheus::detail::Builder<Series> builder,
                             const std::string& name, const std::string& help,
                             const Labels& labels, const Args&... args) {
  const std::lock_guard lock(Table().mutex);
  auto& family = builder.Name(name).Help(help).Register(Table().registry);
  Series& series = family.Add(labels, args...);
  ++Table().holders[&series];
  return {&series, [&family](Series* released) {
            const std::lock_guard release_lock(Table().mutex);
            if (--Table().holders[released] > 0) return;
            Table().holders.erase(released);
            family.Remove(released);
          }};
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help,
                 const Labels& labels)
    : series_(Hold(prometheus::BuildCounter(), name, help, labels)) {}

void Counter::Add(double amount) const { series_->Increment(amount); }

Gauge::Gauge(const std::string& name, const std::string& help,
             const Labels& labels)
    : series_(Hold(prometheus::BuildGauge(), name, help, labels)) {}

void Gauge::Set(double value) const { series_->Set(value); }

void Gauge::Add(double amount) const { series_->Increment(amount); }

void GaugeShare::Set(int64_t value) {
  if (value == value_) return;
  gauge_.Add(static_cast<double>(value - std::exchange(value_, value)));
}

Histogram::Histogram(const std::string& name, const std::string& help,
                     const Labels& labels, std::span<const double> upper_bounds)
    : series_(Hold(
          prometheus::BuildHistogram(), name, help, labels,
          std::vector<double>(upper_bounds.begin(), upper_bounds.end()))) {}

void Histogram::Observe(double value) const { series_->Observe(value); }

std::vector<prometheus::MetricFamily> CollectSeries() {
  return Table().registry.Collect();
}

}  // namespace lockstep::telemetry
