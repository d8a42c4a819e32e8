#include "services/cli/stop_signals.h"

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "core/logging.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kStopGrace{5};

struct Registry {
  std::mutex mutex;
  std::vector<const std::function<void()>*> actions;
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

[[noreturn]] void AwaitSignal(const sigset_t& signals) {
  int signal = 0;
  CHECK(sigwait(&signals, &signal) == 0);
  Registry& registry = GetRegistry();
  const std::lock_guard lock(registry.mutex);
  LogInfo("stopping on SIG%s", sigabbrev_np(signal));
  const std::future<void> done = std::async(std::launch::async, [&registry] {
    for (const auto* action : std::views::reverse(registry.actions)) {
      (*action)();
    }
  });
  done.wait_for(kStopGrace);
  // Other threads still run, so static destructors must not.
  std::_Exit(EXIT_SUCCESS);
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
  std::thread(AwaitSignal, signals).detach();
}

StopAction::StopAction(std::function<void()> action)
    : action_(std::move(action)) {
  const std::lock_guard lock(GetRegistry().mutex);
  GetRegistry().actions.push_back(&action_);
}

StopAction::~StopAction() {
  const std::lock_guard lock(GetRegistry().mutex);
  std::erase(GetRegistry().actions, &action_);
}

}  // namespace lockstep
