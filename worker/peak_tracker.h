#ifndef LOCKSTEP_WORKER_PEAK_TRACKER_H_
#define LOCKSTEP_WORKER_PEAK_TRACKER_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lockstep {

// Tells any number of watchers the largest of the readings that were taken
// while each watched. It keeps at most one reading of each value.
class PeakTracker {
 public:
  struct Watch {
    int64_t unseen = 0;  // The number of the first reading that `peak` lacks.
    int64_t peak = 0;
  };

  Watch StartWatch() const { return {.unseen = count_}; }

  void Record(int64_t value) {
    while (!falling_.empty() && falling_.back().value <= value) {
      falling_.pop_back();
    }
    falling_.push_back({count_++, value});
  }

  // It looks only at the readings since the last call for this `watch`.
  int64_t Peak(Watch& watch) const {
    for (auto reading = falling_.rbegin();
         reading != falling_.rend() && reading->number >= watch.unseen;
         ++reading) {
      watch.peak = std::max(watch.peak, reading->value);
    }
    watch.unseen = count_;
    return watch.peak;
  }

 private:
  struct Reading {
    int64_t number;
    int64_t value;
  };

  std::vector<Reading> falling_;  // Those that no later one has reached.
  int64_t count_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_PEAK_TRACKER_H_
