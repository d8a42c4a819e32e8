#ifndef LOCKSTEP_SERVICES_CLI_STOP_SIGNALS_H_
#define LOCKSTEP_SERVICES_CLI_STOP_SIGNALS_H_

#include <functional>

namespace lockstep {

// Makes SIGINT, SIGTERM and SIGHUP end the process with status 0, whatever it
// is blocked in, after the live StopActions have run. Those get a few seconds.
// SIGHUP stays ignored under nohup. Call it before any thread starts.
void ExitOnStopSignals();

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

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_STOP_SIGNALS_H_
