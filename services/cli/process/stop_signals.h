#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_STOP_SIGNALS_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_STOP_SIGNALS_H_

#include <chrono>
#include <functional>
#include <stop_token>

namespace lockstep {

// A drain that runs to --drain-timeout is followed by rank 0's stop, so those
// who wait for rank 0 wait this much longer.
inline constexpr std::chrono::seconds kDismissalMargin{6};

// Makes SIGINT, SIGTERM and SIGHUP end the process with status 0, whatever it
// is blocked in, after the live StopActions have run. Those get a few seconds.
// SIGTERM runs the live DrainActions before them, until another signal comes.
// SIGHUP stays ignored under nohup. Call it before any thread starts.
void ExitOnStopSignals();

// Does what a first SIGTERM does, but does not count as a signal. It returns at
// once, and does nothing if the process is already stopping.
void DrainAndExit();

// Runs on another thread if a stop signal comes during its life. The newest
// runs first. Once one runs, constructors and destructors of all block until
// the process ends: so what an action uses stays alive, and the errors that it
// causes in the main thread are never reported.
class StopAction {
 public:
  explicit StopAction(std::function<void()> action);
  StopAction(const StopAction&) = delete;
  StopAction& operator=(const StopAction&) = delete;
  ~StopAction();

 private:
  const std::function<void()> action_;
};

// Runs on another thread if SIGTERM comes during its life, and should return
// once no work is open, or when its token asks it to stop. That happens after
// `timeout`, on another signal, and when the destructor of any action is
// reached. Constructors and destructors block as those of StopAction do.
class DrainAction {
 public:
  DrainAction(std::chrono::milliseconds timeout,
              std::function<void(const std::stop_token&)> action);
  DrainAction(const DrainAction&) = delete;
  DrainAction& operator=(const DrainAction&) = delete;
  ~DrainAction();

 private:
  const std::function<void()> drain_;
};

// For a DrainAction that leaves the work to others: blocks until `token` stops.
void AwaitStopRequest(const std::stop_token& token);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_STOP_SIGNALS_H_
