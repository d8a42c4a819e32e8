#include "services/text/gateway_series.h"

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "telemetry/exposition.h"

namespace lockstep {

// The series of one model name. Thread-safe.
class GatewaySeries::Sum {
 public:
  static std::shared_ptr<Sum> Of(const std::string& model) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<Sum>> sums;
    const std::lock_guard lock(mutex);
    std::erase_if(sums, [](const auto& sum) { return sum.second.expired(); });
    std::shared_ptr<Sum> sum = sums[model].lock();
    if (sum == nullptr) sums[model] = sum = std::make_shared<Sum>(model);
    return sum;
  }

  explicit Sum(const std::string& model)
      : labels_({{"model_name", model}}),
        running_("vllm:num_requests_running",
                 "Requests that hold KV pages, over all replicas.", labels_),
        waiting_("vllm:num_requests_waiting",
                 "Requests in the replicas' queues.", labels_),
        cache_usage_("vllm:kv_cache_usage_perc",
                     "The share of the replicas' KV caches that requests hold, "
                     "from 0 to 1.",
                     labels_),
        hook_([this] { Refresh(); }) {}

  void Add(const Engine& engine) {
    const std::lock_guard lock(mutex_);
    engines_.insert(&engine);
  }

  void Remove(const Engine& engine) {
    const std::lock_guard lock(mutex_);
    engines_.erase(&engine);
  }

 private:
  EngineLoad TotalLoad() {
    const std::lock_guard lock(mutex_);
    EngineLoad total;
    for (const Engine* engine : engines_) total.Add(engine->load());
    return total;
  }

  void Refresh() {
    const EngineLoad load = TotalLoad();
    running_.Set(load.running);
    waiting_.Set(load.waiting);
    // With no replica there is no room, and a gateway should look elsewhere.
    if (load.pages == 0) {
      cache_usage_.Set(1);
      return;
    }
    cache_usage_.Set(static_cast<double>(load.held_pages) /
                     static_cast<double>(load.pages));
    telemetry::Labels labels = labels_;
    labels["block_size"] = std::to_string(load.page_tokens);
    labels["num_gpu_blocks"] = std::to_string(load.pages);
    const telemetry::Gauge config(
        "vllm:cache_config_info",
        "Always 1. The labels have a page's tokens, and the replicas' pages.",
        labels);
    config.Set(1);
    cache_config_ = config;
  }

  std::mutex mutex_;
  std::set<const Engine*> engines_;  // Guarded by mutex_.
  const telemetry::Labels labels_;
  const telemetry::Gauge running_;
  const telemetry::Gauge waiting_;
  const telemetry::Gauge cache_usage_;
  // Its labels carry its figures, so it is replaced as replicas come and go.
  std::optional<telemetry::Gauge> cache_config_;
  const telemetry::BeforeScrape hook_;  // Last, since it uses the rest.
};

GatewaySeries::GatewaySeries(const Engine& engine)
    : engine_(engine), sum_(Sum::Of(engine.info().model_name)) {
  sum_->Add(engine_);
}

GatewaySeries::~GatewaySeries() { sum_->Remove(engine_); }

}  // namespace lockstep
