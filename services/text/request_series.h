#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_SERIES_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_SERIES_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/stream_chunk.h"
#include "services/text/series_names.h"
#include "telemetry/series.h"

namespace lockstep {

// "stop", "length", "tool_calls", "cancelled" or "error".
std::string_view EndReason(const Outcome& outcome);

// The Prometheus series of one model's requests. Two with one name, as during
// an upgrade, add up. Thread-compatible.
class RequestSeries {
 public:
  using Seconds = std::chrono::duration<double>;

  RequestSeries(const std::string& model, SeriesNames names);

  void SetOpen(int64_t waiting, int64_t running);
  void CountFirstToken(int prompt_tokens, int cached_tokens,
                       Seconds since_arrival) const;
  void CountLaterToken(Seconds since_last) const;
  void CountEnd(const Outcome& outcome, Seconds since_arrival) const;

 private:
  // One quantity, under each name that it is exported by.
  using Counters = std::vector<telemetry::Counter>;
  using Histograms = std::vector<telemetry::Histogram>;

  void AddOwnNames(const std::string& model);
  void AddVllmNames(const std::string& model);

  telemetry::GaugeShare waiting_;
  telemetry::GaugeShare running_;
  std::map<std::string_view, Counters> ends_;  // By EndReason().
  Counters prompt_tokens_;
  Counters cached_tokens_;
  Counters generated_tokens_;
  Histograms first_token_times_;
  Histograms token_gaps_;
  // These three are of requests that succeed.
  Histograms durations_;
  Histograms prompt_lengths_;
  Histograms answer_lengths_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_SERIES_H_
