#include "services/router/replicas/discovery.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/pause.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kLookupInterval{2};

absl::StatusOr<std::vector<std::string>> LookUpAddresses(
    const std::string& name) {
  const size_t colon = name.rfind(':');
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error =
      getaddrinfo(name.substr(0, colon).c_str(), nullptr, &hints, &first);
  if (error != 0) return absl::UnavailableError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* entry = first; entry != nullptr;
       entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(),
                    nullptr, 0, NI_NUMERICHOST) != 0) {
      continue;
    }
    const std::string host = entry->ai_family == AF_INET6
                                 ? absl::StrCat("[", text.data(), "]")
                                 : text.data();
    addresses.push_back(host + name.substr(colon));
  }
  return addresses;
}

}  // namespace

Discovery::Discovery(std::string name)
    : name_(std::move(name)),
      thread_([this](const std::stop_token& stop) { KeepResolving(stop); }) {}

std::vector<std::string> Discovery::addresses() const {
  const std::lock_guard lock(mutex_);
  return addresses_;
}

void Discovery::KeepResolving(const std::stop_token& stop) {
  bool failing = false;
  while (!stop.stop_requested()) {
    absl::StatusOr<std::vector<std::string>> found = LookUpAddresses(name_);
    if (!found.ok() && !failing) {
      LogWarning("cannot look up %s (%s); trying on", name_,
                 found.status().message());
    }
    if (found.ok() && failing) LogInfo("%s resolves now", name_);
    failing = !found.ok();
    if (found.ok()) {
      const std::lock_guard lock(mutex_);
      addresses_ = *std::move(found);
    }
    PauseUnlessStopped(kLookupInterval, stop);
  }
}

}  // namespace lockstep
