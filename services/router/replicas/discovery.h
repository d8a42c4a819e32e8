#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_DISCOVERY_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_DISCOVERY_H_

#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

namespace lockstep {

// The addresses behind a DNS name, looked up every two seconds on a thread of
// its own, since a lookup may block for long. Thread-safe.
class Discovery {
 public:
  // `name` is NAME:PORT.
  explicit Discovery(std::string name);

  // Each as IP:PORT, from the last lookup that succeeded.
  std::vector<std::string> addresses() const;

 private:
  void KeepResolving(const std::stop_token& stop);

  const std::string name_;
  mutable std::mutex mutex_;
  std::vector<std::string> addresses_;
  std::jthread thread_;  // Last: it uses all of the above.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_DISCOVERY_H_
