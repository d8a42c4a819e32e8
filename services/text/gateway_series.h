#ifndef LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_
#define LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_

#include <optional>

#include "core/engine.h"
#include "telemetry/exposition.h"

namespace lockstep {

// An engine's load as of each scrape, under the names of vLLM's by which the
// Kubernetes inference gateway picks a server.
class GatewaySeries {
 public:
  // `engine` must outlive it.
  explicit GatewaySeries(const Engine& engine);

 private:
  void Refresh();

  const Engine& engine_;
  const telemetry::Labels labels_;
  const telemetry::Gauge running_;
  const telemetry::Gauge waiting_;
  const telemetry::Gauge cache_usage_;
  // Its labels carry its figures, so it is replaced as replicas come and go.
  std::optional<telemetry::Gauge> cache_config_;
  const telemetry::BeforeScrape hook_;  // Last, since it uses the rest.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_
