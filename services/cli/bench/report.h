#ifndef LOCKSTEP_SERVICES_CLI_BENCH_REPORT_H_
#define LOCKSTEP_SERVICES_CLI_BENCH_REPORT_H_

#include <string>

#include "services/cli/bench/target.h"
#include "services/cli/bench/workload.h"

namespace lockstep::bench {

std::string TextReport(const Measurements& measured);

// One object, which also says what was run. docs/bench.md lists its fields.
std::string JsonReport(const std::string& model, const Workload& workload,
                       const Asking& asking, const Measurements& measured);

}  // namespace lockstep::bench

#endif  // LOCKSTEP_SERVICES_CLI_BENCH_REPORT_H_
