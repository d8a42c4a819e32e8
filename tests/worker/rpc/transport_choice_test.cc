#include "worker/rpc/transport_choice.h"

#include <vector>

#include "gtest/gtest.h"

namespace lockstep {
namespace {

std::string Chosen(Transport transport, std::vector<RankPlace> others) {
  others.insert(others.begin(), {"memory", "network", ""});
  const auto peer = ChooseNetworkPeer(transport, others);
  return peer.ok() ? peer->value_or("shared memory") : peer.status().ToString();
}

TEST(TransportChoiceTest, FollowsWhereTheRanksRun) {
  const RankPlace beside = {"memory", "network", "127.0.0.1"};
  const RankPlace same_pod = {"other", "network", "10.0.0.1"};
  const RankPlace other_namespace = {"memory", "other", "10.0.0.2"};
  const RankPlace other_host = {"other", "other", "10.0.0.3"};
  EXPECT_EQ(Chosen(Transport::kAuto, {beside}), "shared memory");
  EXPECT_EQ(Chosen(Transport::kAuto, {{"memory", "other", ""}}),
            "shared memory");
  EXPECT_EQ(Chosen(Transport::kAuto, {same_pod}), "127.0.0.1");
  EXPECT_EQ(Chosen(Transport::kAuto, {other_namespace}), "10.0.0.2");
  EXPECT_EQ(Chosen(Transport::kAuto, {beside, other_host}), "10.0.0.3");
  EXPECT_EQ(Chosen(Transport::kNetwork, {beside}), "127.0.0.1");
  EXPECT_EQ(Chosen(Transport::kSharedMemory, {other_host}), "shared memory");
  EXPECT_NE(Chosen(Transport::kAuto, {beside, {"other", "other", "127.0.0.6"}})
                .find("rank 2 is on another network"),
            std::string::npos);
}

TEST(TransportChoiceTest, ReadsTheNamesThatGrpcGivesPeers) {
  EXPECT_EQ(HostOfPeer("ipv4:10.0.0.2:40000"), "10.0.0.2");
  EXPECT_EQ(HostOfPeer("ipv6:%5Bfd00::2%5D:40000"), "fd00::2");
  EXPECT_EQ(HostOfPeer("ipv6:[fd00::2]:40000"), "fd00::2");
  EXPECT_EQ(HostOfPeer("unix:"), "");
}

}  // namespace
}  // namespace lockstep
