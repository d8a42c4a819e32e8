#ifndef LOCKSTEP_TELEMETRY_SNAPSHOT_H_
#define LOCKSTEP_TELEMETRY_SNAPSHOT_H_

#include <string>
#include <string_view>
#include <vector>

#include "telemetry/series.h"

namespace lockstep::telemetry {

// Counters, gauges and histograms as one line of JSON, which is how they pass
// between processes: prometheus-cpp writes the text format but cannot read it.
std::string EncodeSnapshot(
    const std::vector<prometheus::MetricFamily>& families);

// Empty if `snapshot` is damaged, as when its writer was killed halfway.
std::vector<prometheus::MetricFamily> DecodeSnapshot(std::string_view snapshot);

}  // namespace lockstep::telemetry

#endif  // LOCKSTEP_TELEMETRY_SNAPSHOT_H_
