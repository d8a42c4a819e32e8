#ifndef LOCKSTEP_MODELS_HUB_PROGRESS_H_
#define LOCKSTEP_MODELS_HUB_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <string>

namespace lockstep::hub {

// Shows one file's download on standard error: as a bar on a terminal, and
// otherwise as a log line now and then.
class Progress {
 public:
  // `done` bytes of `total` were there before.
  Progress(std::string name, int64_t done, int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Update(int64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  void Show();
  void DrawBar(const std::string& figures) const;

  const std::string name_;
  const int64_t total_;
  const int64_t done_at_start_;
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point shown_at_ = start_;
  int64_t done_;
};

// Such as "269.1 MB".
std::string FormatBytes(int64_t bytes);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_PROGRESS_H_
