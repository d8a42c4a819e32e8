#include "services/text/gateway_series.h"

#include <string>

namespace lockstep {

GatewaySeries::GatewaySeries(const Engine& engine)
    : engine_(engine),
      labels_({{"model_name", engine.info().model_name}}),
      running_("vllm:num_requests_running",
               "Requests that hold KV pages, over all replicas.", labels_),
      waiting_("vllm:num_requests_waiting", "Requests in the replicas' queues.",
               labels_),
      cache_usage_("vllm:kv_cache_usage_perc",
                   "The share of the replicas' KV caches that requests hold, "
                   "from 0 to 1.",
                   labels_),
      hook_([this] { Refresh(); }) {}

void GatewaySeries::Refresh() {
  const EngineLoad load = engine_.load();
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

}  // namespace lockstep
