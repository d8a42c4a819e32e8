#ifndef LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_
#define LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_

#include <memory>

#include "core/engine.h"

namespace lockstep {

// Exports an engine's load as of each scrape, under the names of vLLM's by
// which the Kubernetes inference gateway picks a server. Engines with one
// model name, as during an upgrade, are added up.
class GatewaySeries {
 public:
  // `engine` must outlive it.
  explicit GatewaySeries(const Engine& engine);
  GatewaySeries(const GatewaySeries&) = delete;
  GatewaySeries& operator=(const GatewaySeries&) = delete;
  ~GatewaySeries();

 private:
  class Sum;

  const Engine& engine_;
  const std::shared_ptr<Sum> sum_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_GATEWAY_SERIES_H_
