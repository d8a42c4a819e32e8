#include "telemetry/snapshot.h"

#include <limits>

#include "nlohmann/json.hpp"
#include "prometheus/metric_family.h"

// nlohmann finds these in the namespace of their types.
namespace prometheus {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientMetric::Label, name, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientMetric::Counter, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientMetric::Gauge, value)

// JSON has no infinity, so the last bound is written as null.
// NOLINTNEXTLINE(readability-identifier-naming): the library's name.
inline void to_json(nlohmann::json& json, const ClientMetric::Bucket& bucket) {
  json = {bucket.cumulative_count, bucket.upper_bound};
}

// NOLINTNEXTLINE(readability-identifier-naming): the library's name.
inline void from_json(const nlohmann::json& json,
                      ClientMetric::Bucket& bucket) {
  json.at(0).get_to(bucket.cumulative_count);
  bucket.upper_bound = json.at(1).is_null()
                           ? std::numeric_limits<double>::infinity()
                           : json.at(1).get<double>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientMetric::Histogram, sample_count,
                                   sample_sum, bucket)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientMetric, label, counter, gauge,
                                   histogram)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MetricFamily, name, help, type, metric)

}  // namespace prometheus

namespace lockstep::telemetry {

std::string EncodeSnapshot(
    const std::vector<prometheus::MetricFamily>& families) {
  return nlohmann::json(families).dump(
      -1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::vector<prometheus::MetricFamily> DecodeSnapshot(
    std::string_view snapshot) {
  try {
    return nlohmann::json::parse(snapshot)
        .get<std::vector<prometheus::MetricFamily>>();
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

}  // namespace lockstep::telemetry
