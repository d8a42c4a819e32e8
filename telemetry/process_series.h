#ifndef LOCKSTEP_TELEMETRY_PROCESS_SERIES_H_
#define LOCKSTEP_TELEMETRY_PROCESS_SERIES_H_

#include <vector>

#include "telemetry/series.h"

namespace lockstep::telemetry {

// This process's version, start, memory and processor time, read afresh.
std::vector<prometheus::MetricFamily> CollectProcessSeries();

}  // namespace lockstep::telemetry

#endif  // LOCKSTEP_TELEMETRY_PROCESS_SERIES_H_
