#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_METER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_METER_H_

#include <chrono>
#include <span>

#include "core/engine.h"
#include "core/metrics.h"

namespace lockstep {

// Counts and times one request, from when it is handed to the engine.
// Thread-compatible.
class RequestMeter {
 public:
  using Clock = std::chrono::steady_clock;

  // `arrival` is when the client asked.
  RequestMeter(const EngineRequest& request, Clock::time_point arrival,
               bool on_gpu);

  // Takes each output that has a token.
  void Add(const EngineOutput& output);

  // As of the last of those. `reasoning_tokens` is left to the caller.
  GenerateMetrics Read() const;

 private:
  DecodePhases Phases() const;

  bool traces_phases_;
  bool on_gpu_;
  Clock::time_point arrival_;
  Clock::time_point submitted_ = Clock::now();
  GenerateMetrics metrics_;  // Without the rates and phases.
  StepTimes decode_steps_;   // Summed.
};

// Requests that ran together, as one: their tokens summed, and the longest of
// their times.
GenerateMetrics CombineMetrics(std::span<const GenerateMetrics> requests);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_METER_H_
