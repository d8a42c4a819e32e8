#include "services/cli/worker_identity.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <optional>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "services/cli/flags.h"
#include "worker/option_checks.h"

ABSL_FLAG(int, rank, 0,
          "This process's rank, below --tp, or the first of its --local-ranks "
          "(default: 0)");
ABSL_FLAG(std::string, listen, "",
          "For rank 0: the address that routers and the other ranks call; port "
          "0 picks a free one");
ABSL_FLAG(std::string, leader, "", "For other ranks: the address of rank 0");
ABSL_FLAG(int, local_ranks, 1,
          "How many of the group's ranks run here; they share this machine's "
          "cores and take its GPUs in order");
ABSL_FLAG(std::string, group_from, "",
          "Take the rank, replica and leader from the pod's place in a "
          "StatefulSet or LeaderWorkerSet");
ABSL_FLAG(std::string, peer_domain, "",
          "For a StatefulSet: the domain of its pods' names, which is that of "
          "its headless Service");
ABSL_FLAG(std::string, replica, "",
          "This replica's name in the metrics (default: its number from "
          "--group-from, else the host's name if all its ranks are here, else "
          "0)");

namespace lockstep {
namespace {

// What an orchestrator says of a pod.
struct PodPlace {
  int replica = 0;
  int pods = 1;   // In its group.
  int index = 0;  // Among those.
  std::string leader_host;
};

struct NumberedName {
  std::string stem;
  int ordinal = 0;
};

std::optional<int> ParseOrdinal(const std::string& text) {
  int number = 0;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(text, &number)) {
    return std::nullopt;
  }
  return number;
}

// NAME-K, which a domain may follow.
std::optional<NumberedName> SplitPodName(const std::string& full_name) {
  const std::string name = full_name.substr(0, full_name.find('.'));
  const size_t dash = name.rfind('-');
  if (dash == 0 || dash == std::string::npos) return std::nullopt;
  const std::optional<int> ordinal = ParseOrdinal(name.substr(dash + 1));
  if (!ordinal.has_value()) return std::nullopt;
  return NumberedName{.stem = name.substr(0, dash), .ordinal = *ordinal};
}

std::string OwnHostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size());  // It fails only for want of room.
  return name.data();
}

absl::StatusOr<NumberedName> OwnPodName() {
  const char* const given = std::getenv("POD_NAME");
  const std::string name = given != nullptr ? given : OwnHostName();
  if (std::optional<NumberedName> split = SplitPodName(name)) return *split;
  return Invalid(
      "--group-from statefulset needs a pod named NAME-NUMBER, but %s is "
      "\"%s\"",
      given != nullptr ? "POD_NAME" : "POD_NAME is not set and the host's name",
      name);
}

absl::Status CheckWholePods(int group_size, int local_ranks) {
  if (group_size % local_ranks == 0) return absl::OkStatus();
  return Invalid("--tp is %d; it must be a multiple of --local-ranks, %d",
                 group_size, local_ranks);
}

absl::StatusOr<PodPlace> PlaceInStatefulSet(int group_size, int local_ranks) {
  RETURN_IF_ERROR(CheckWholePods(group_size, local_ranks));
  ASSIGN_OR_RETURN(const NumberedName pod, OwnPodName());
  const int pods = group_size / local_ranks;
  const std::string domain = absl::GetFlag(FLAGS_peer_domain);
  if (pods > 1 && domain.empty()) {
    return Invalid(
        "a group of %d pods needs --peer-domain, the domain of their headless "
        "Service, such as SERVICE.NAMESPACE.svc",
        pods);
  }
  const int index = pod.ordinal % pods;
  return PodPlace{.replica = pod.ordinal / pods,
                  .pods = pods,
                  .index = index,
                  .leader_host = absl::StrCat(
                      pod.stem, "-", pod.ordinal - index, ".", domain)};
}

absl::StatusOr<std::string> LwsVariable(const char* name) {
  const char* const value = std::getenv(name);
  if (value != nullptr && *value != '\0') return value;
  return Invalid(
      "--group-from lws needs %s, which a LeaderWorkerSet gives its pods",
      name);
}

absl::StatusOr<int> LwsNumber(const char* name, int least, int most) {
  ASSIGN_OR_RETURN(const std::string text, LwsVariable(name));
  const int number = ParseOrdinal(text).value_or(-1);
  if (number >= least && number <= most) return number;
  return Invalid("%s is \"%s\"; it must be from %d to %d", name, text, least,
                 most);
}

absl::StatusOr<PodPlace> PlaceInLeaderWorkerSet(int group_size,
                                                int local_ranks) {
  PodPlace place;
  ASSIGN_OR_RETURN(place.leader_host, LwsVariable("LWS_LEADER_ADDRESS"));
  ASSIGN_OR_RETURN(place.pods,
                   LwsNumber("LWS_GROUP_SIZE", 1, kMaxRanks / local_ranks));
  ASSIGN_OR_RETURN(place.index,
                   LwsNumber("LWS_WORKER_INDEX", 0, place.pods - 1));
  if (IsGiven("tp") && group_size != place.pods * local_ranks) {
    return Invalid(
        "--tp is %d, but LWS_GROUP_SIZE (%d) times --local-ranks (%d) is %d",
        group_size, place.pods, local_ranks, place.pods * local_ranks);
  }
  // No variable holds the group's index, but its leader is named after it.
  place.replica =
      SplitPodName(place.leader_host).value_or(NumberedName()).ordinal;
  return place;
}

absl::Status PlaceByEnvironment(WorkerIdentity& identity) {
  ASSIGN_OR_RETURN(const int source,
                   Choose("group-from", absl::GetFlag(FLAGS_group_from),
                          {"statefulset", "lws"}));
  for (const char* const flag : {"rank", "leader"}) {
    if (IsGiven(flag)) return Invalid("--group-from takes no --%s", flag);
  }
  if (identity.listen.empty()) {
    return Invalid("--group-from needs --listen HOST:PORT, on every pod");
  }
  const auto find = source == 0 ? PlaceInStatefulSet : PlaceInLeaderWorkerSet;
  ASSIGN_OR_RETURN(const PodPlace place,
                   find(identity.group_size, identity.local_ranks));
  if (identity.replica.empty()) identity.replica = absl::StrCat(place.replica);
  identity.group_size = place.pods * identity.local_ranks;
  identity.rank = place.index * identity.local_ranks;
  if (place.pods == 1) return absl::OkStatus();

  const std::string& listen = identity.listen;
  if (rpc::IsUnixSocket(listen) || !CheckPeerAddress("listen", listen).ok()) {
    return Invalid(
        "--listen is \"%s\"; a group of %d pods needs HOST:PORT with a port "
        "that is not 0, since the others call it",
        listen, place.pods);
  }
  identity.leader = place.leader_host + listen.substr(listen.rfind(':'));
  if (identity.rank > 0) identity.listen.clear();
  return absl::OkStatus();
}

absl::Status CheckReplicaName(const std::string& name) {
  if (name.size() <= HOST_NAME_MAX &&
      std::ranges::all_of(name, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return Invalid("--replica takes at most %d ASCII characters, and no spaces",
                 HOST_NAME_MAX);
}

absl::Status CheckRankRange(const WorkerIdentity& identity) {
  const int size = identity.group_size;
  if (identity.rank < 0 || identity.rank >= size) {
    return Invalid("--rank is %d; with --tp %d it must be from 0 to %d",
                   identity.rank, size, size - 1);
  }
  RETURN_IF_ERROR(CheckWholePods(size, identity.local_ranks));
  if (identity.launches && identity.rank % identity.local_ranks != 0) {
    return Invalid("--rank is %d; it must be a multiple of --local-ranks, %d",
                   identity.rank, identity.local_ranks);
  }
  return absl::OkStatus();
}

absl::Status CheckAddresses(const WorkerIdentity& identity) {
  const bool listens = !identity.listen.empty();
  const bool follows = !identity.leader.empty();
  if (identity.rank == 0 && (!listens || (follows && !identity.launches))) {
    return Invalid("rank 0 needs --listen HOST:PORT, and takes no --leader");
  }
  if (identity.rank > 0 && (!follows || listens)) {
    return Invalid("rank %d needs --leader HOST:PORT, and takes no --listen",
                   identity.rank);
  }
  return follows ? CheckPeerAddress("leader", identity.leader)
                 : absl::OkStatus();
}

}  // namespace

absl::StatusOr<WorkerIdentity> WorkerIdentityFromFlags(int tp,
                                                       bool has_parent) {
  WorkerIdentity identity = {.replica = absl::GetFlag(FLAGS_replica),
                             .group_size = tp,
                             .rank = absl::GetFlag(FLAGS_rank),
                             .local_ranks = absl::GetFlag(FLAGS_local_ranks),
                             .listen = absl::GetFlag(FLAGS_listen),
                             .leader = absl::GetFlag(FLAGS_leader)};
  RETURN_IF_ERROR(CheckReplicaName(identity.replica));
  RETURN_IF_ERROR(
      CheckRange("local-ranks", identity.local_ranks, 1, kMaxRanks));
  identity.launches = identity.local_ranks > 1 && !has_parent;
  if (IsGiven("peer-domain") &&
      absl::GetFlag(FLAGS_group_from) != "statefulset") {
    return Invalid("--peer-domain is for --group-from statefulset");
  }
  if (IsGiven("group-from")) {
    RETURN_IF_ERROR(PlaceByEnvironment(identity));
    return identity;
  }
  RETURN_IF_ERROR(CheckRankRange(identity));
  RETURN_IF_ERROR(CheckAddresses(identity));
  if (identity.replica.empty()) {
    identity.replica = identity.local_ranks == tp ? OwnHostName() : "0";
  }
  if (!IsGiven("local-ranks")) identity.local_ranks = 0;
  return identity;
}

}  // namespace lockstep
