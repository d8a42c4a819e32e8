#ifndef LOCKSTEP_WORKER_RPC_GROUP_OPTIONS_H_
#define LOCKSTEP_WORKER_RPC_GROUP_OPTIONS_H_

#include <array>
#include <chrono>
#include <optional>

#include "protos/rpc/cluster_credentials.h"

namespace lockstep {

// What carries plans, and on CPUs activations too, between the ranks.
enum class Transport {
  kAuto,  // Shared memory if every rank can reach it, and else the network.
  kSharedMemory,
  kNetwork,
};

// As --transport spells them, in that order.
inline constexpr std::array<const char*, 3> kTransportNames = {
    "auto", "shared-memory", "network"};

constexpr const char* Name(Transport transport) {
  return kTransportNames[static_cast<int>(transport)];
}

// How the ranks of one replica form a group. Errors cite the flags.
struct GroupOptions {
  int size = 1;  // --tp
  // How long a rank that has loaded waits for the others.
  std::chrono::milliseconds join_timeout{};
  // How long a collective waits for a peer. That of rank 0 holds for all.
  std::chrono::milliseconds step_timeout{};
  rpc::ClusterCredentials credentials;
  Transport transport = Transport::kAuto;
  // How long rank 0 gathers tokens for one message. If unset, the device
  // decides.
  std::optional<std::chrono::milliseconds> stream_interval;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_GROUP_OPTIONS_H_
