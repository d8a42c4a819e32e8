#include "telemetry/exposition.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"
#include "telemetry/process_series.h"
#include "telemetry/snapshot.h"

namespace lockstep::telemetry {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;

template <typename Hook>
class HookList {
 public:
  void Add(const Hook* hook) {
    const std::lock_guard lock(mutex_);
    hooks_.push_back(hook);
  }

  void Remove(const Hook* hook) {
    const std::lock_guard lock(mutex_);
    std::erase(hooks_, hook);
  }

  template <typename Visit>
  void ForEach(const Visit& visit) {
    const std::lock_guard lock(mutex_);
    for (const Hook* hook : hooks_) visit(*hook);
  }

 private:
  std::mutex mutex_;
  std::vector<const Hook*> hooks_;
};

struct ScrapeSetup {
  HookList<ExtraMetrics::Source> sources;
  HookList<std::function<void()>> refreshers;
  std::mutex labels_mutex;
  Labels labels;
};

// Never destroyed: a scrape may run while the process exits.
ScrapeSetup& Setup() {
  static auto* const kSetup = new ScrapeSetup;
  return *kSetup;
}

void AddMissingLabels(const Labels& labels, ClientMetric& series) {
  for (const auto& [name, value] : labels) {
    if (std::ranges::count(series.label, name, &ClientMetric::Label::name) ==
        0) {
      series.label.push_back({name, value});
    }
  }
  std::ranges::sort(series.label, {}, &ClientMetric::Label::name);
}

std::vector<MetricFamily> CollectOwn() {
  Setup().refreshers.ForEach([](const auto& refresh) { refresh(); });
  std::vector<MetricFamily> families = CollectSeries();
  std::ranges::move(CollectProcessSeries(), std::back_inserter(families));
  const std::lock_guard lock(Setup().labels_mutex);
  for (MetricFamily& family : families) {
    for (ClientMetric& series : family.metric) {
      AddMissingLabels(Setup().labels, series);
    }
  }
  return families;
}

// The text format allows one block for a name, and one line for a series.
class FamilyMerger {
 public:
  void Add(const std::vector<MetricFamily>& families) {
    for (const MetricFamily& family : families) {
      if (family.metric.empty()) continue;
      Merged& merged =
          by_name_.try_emplace(family.name, Merged{family.help, family.type})
              .first->second;
      if (merged.type != family.type) continue;
      for (const ClientMetric& series : family.metric) {
        merged.by_labels.try_emplace(series.label, series);
      }
    }
  }

  std::vector<MetricFamily> Sorted() const {
    std::vector<MetricFamily> families;
    for (const auto& [name, merged] : by_name_) {
      families.push_back({name, merged.help, merged.type});
      for (const auto& [labels, series] : merged.by_labels) {
        families.back().metric.push_back(series);
      }
    }
    return families;
  }

 private:
  struct Merged {
    std::string help;
    prometheus::MetricType type;
    std::map<std::vector<ClientMetric::Label>, ClientMetric> by_labels;
  };

  std::map<std::string, Merged> by_name_;
};

}  // namespace

std::string RenderMetrics() {
  FamilyMerger merger;
  merger.Add(CollectOwn());
  Setup().sources.ForEach([&merger](const ExtraMetrics::Source& source) {
    for (const std::string& snapshot : source()) {
      merger.Add(DecodeSnapshot(snapshot));
    }
  });
  return prometheus::TextSerializer().Serialize(merger.Sorted());
}

void SetProcessLabels(Labels labels) {
  const std::lock_guard lock(Setup().labels_mutex);
  Setup().labels = std::move(labels);
}

std::string SnapshotMetrics() { return EncodeSnapshot(CollectOwn()); }

ExtraMetrics::ExtraMetrics(Source source) : source_(std::move(source)) {
  Setup().sources.Add(&source_);
}

ExtraMetrics::~ExtraMetrics() { Setup().sources.Remove(&source_); }

BeforeScrape::BeforeScrape(std::function<void()> refresh)
    : refresh_(std::move(refresh)) {
  Setup().refreshers.Add(&refresh_);
}

BeforeScrape::~BeforeScrape() { Setup().refreshers.Remove(&refresh_); }

}  // namespace lockstep::telemetry
