#ifndef LOCKSTEP_SERVICES_TEXT_SERIES_NAMES_H_
#define LOCKSTEP_SERVICES_TEXT_SERIES_NAMES_H_

#include <cstdint>

namespace lockstep {

// The names under which a model's Prometheus series are exported.
enum class SeriesNames : uint8_t { kOwn, kOwnAndVllm };

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_SERIES_NAMES_H_
