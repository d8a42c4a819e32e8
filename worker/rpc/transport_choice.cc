#include "worker/rpc/transport_choice.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"

namespace lockstep {
namespace {

// Such as "net:[4026531840]", which is unique within one boot of one machine.
std::string OwnNamespace(const std::string& kind) {
  std::error_code none_if_unreadable;
  return std::filesystem::read_symlink("/proc/self/ns/" + kind,
                                       none_if_unreadable);
}

bool IsReachableHost(const std::string& host) {
  return !host.empty() && host != "::1" && !host.starts_with("127.");
}

}  // namespace

RankPlace OwnPlace() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return {.memory_domain =
              absl::StrCat(boot, " ", OwnNamespace("pid"), " ", geteuid()),
          .network_domain = absl::StrCat(boot, " ", OwnNamespace("net"))};
}

std::string HostOfPeer(std::string_view peer) {
  if (!peer.starts_with("ipv4:") && !peer.starts_with("ipv6:")) return "";
  peer.remove_prefix(peer.find(':') + 1);
  // Whether gRPC escapes the brackets depends on its version.
  return absl::StrReplaceAll(
      std::string(rpc::HostOf(peer)),
      {{"[", ""}, {"]", ""}, {"%5B", ""}, {"%5D", ""}, {"%25", "%"}});
}

absl::StatusOr<std::optional<std::string>> ChooseNetworkPeer(
    Transport transport, std::span<const RankPlace> places) {
  const RankPlace& leader = places.front();
  const auto on_another_network = [&](const RankPlace& place) {
    return place.network_domain != leader.network_domain;
  };
  // Ranks that only a Unix socket joins may have no network between them.
  const bool together =
      std::ranges::all_of(places, [&](const RankPlace& place) {
        return place.memory_domain == leader.memory_domain &&
               (!on_another_network(place) || place.host.empty());
      });
  if (transport == Transport::kSharedMemory ||
      (transport == Transport::kAuto && together)) {
    return std::nullopt;
  }
  const auto remote = std::ranges::find_if(places, on_another_network);
  if (remote == places.end()) return "127.0.0.1";
  if (IsReachableHost(remote->host)) return remote->host;
  return Error(absl::StatusCode::kFailedPrecondition,
               "rank %d is on another network but calls through a Unix socket "
               "or a local proxy; give its --leader an address that leads "
               "straight to rank 0",
               remote - places.begin());
}

}  // namespace lockstep
