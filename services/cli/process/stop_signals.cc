#include "services/cli/process/stop_signals.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <ranges>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/logging.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kStopGrace{5};

using Actions = std::vector<const std::function<void()>*>;

struct Registry {
  std::mutex mutex;  // Held from the start of a stop to the end of the process.
  Actions drains;
  Actions actions;
  std::atomic<bool> stopping = false;
  std::stop_source drain_stop;
};

// Never destroyed: a signal may come while the process exits.
Registry& GetRegistry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

bool IsIgnored(int signal) {
  struct sigaction current = {};
  sigaction(signal, nullptr, &current);
  return current.sa_handler == SIG_IGN;
}

void RunNewestFirst(const Actions& actions) {
  for (const auto* action : std::views::reverse(actions)) (*action)();
}

[[noreturn]] void StopProcess(const std::string& reason) {
  Registry& registry = GetRegistry();
  const std::lock_guard lock(registry.mutex);
  LogInfo("stopping %s", reason);
  if (!registry.drain_stop.stop_requested()) RunNewestFirst(registry.drains);
  const std::future<void> done = std::async(
      std::launch::async, [&registry] { RunNewestFirst(registry.actions); });
  done.wait_for(kStopGrace);
  // Other threads still run, so static destructors must not.
  std::_Exit(EXIT_SUCCESS);
}

void BeginStop(std::string reason) {
  if (GetRegistry().stopping.exchange(true)) return;
  std::thread(StopProcess, std::move(reason)).detach();
}

[[noreturn]] void AwaitSignals(const sigset_t& signals) {
  for (bool first = true;; first = false) {
    int signal = 0;
    CHECK(sigwait(&signals, &signal) == 0);
    if (!first || signal != SIGTERM) GetRegistry().drain_stop.request_stop();
    BeginStop(absl::StrFormat("on SIG%s", sigabbrev_np(signal)));
  }
}

void RunDrain(std::chrono::milliseconds timeout,
              const std::function<void(const std::stop_token&)>& action) {
  std::stop_source& stop = GetRegistry().drain_stop;
  const std::future<void> done =
      std::async(std::launch::async, action, stop.get_token());
  if (done.wait_for(timeout) == std::future_status::ready) return;
  LogInfo("stopping with work still open after %g s (--drain-timeout)",
          std::chrono::duration<double>(timeout).count());
  stop.request_stop();
  if (done.wait_for(kStopGrace) != std::future_status::ready) {
    std::_Exit(EXIT_SUCCESS);
  }
}

void Register(Actions& actions, const std::function<void()>& action) {
  const std::lock_guard lock(GetRegistry().mutex);
  actions.push_back(&action);
}

void Unregister(Actions& actions, const std::function<void()>& action) {
  Registry& registry = GetRegistry();
  // What was being drained has ended by itself.
  if (registry.stopping) registry.drain_stop.request_stop();
  const std::lock_guard lock(registry.mutex);
  std::erase(actions, &action);
}

}  // namespace

void ExitOnStopSignals() {
  // A server outlives the reader of its log.
  std::signal(SIGPIPE, SIG_IGN);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  if (!IsIgnored(SIGHUP)) sigaddset(&signals, SIGHUP);
  CHECK(pthread_sigmask(SIG_BLOCK, &signals, nullptr) == 0);
  std::thread(AwaitSignals, signals).detach();
}

void DrainAndExit() { BeginStop("with the rest of the replica"); }

StopAction::StopAction(std::function<void()> action)
    : action_(std::move(action)) {
  Register(GetRegistry().actions, action_);
}

StopAction::~StopAction() { Unregister(GetRegistry().actions, action_); }

DrainAction::DrainAction(std::chrono::milliseconds timeout,
                         std::function<void(const std::stop_token&)> action)
    : drain_([timeout, action = std::move(action)] {
        RunDrain(timeout, action);
      }) {
  Register(GetRegistry().drains, drain_);
}

DrainAction::~DrainAction() { Unregister(GetRegistry().drains, drain_); }

void AwaitStopRequest(const std::stop_token& token) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, token, [] { return false; });
}

}  // namespace lockstep
