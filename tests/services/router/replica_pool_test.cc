#include "services/router/replicas/replica_pool.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/worker/rpc/played_engine.h"

namespace lockstep {
namespace {

struct PlayedReplica final : RemoteEngine {
  const EngineInfo& info() const override { return engine.info(); }
  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    return engine.ReadTextAssets();
  }
  std::unique_ptr<EngineSession> OpenSession(OutputCallback callback) override {
    return engine.OpenSession(std::move(callback));
  }
  const std::string& address() const override { return info().model_name; }
  bool live() const override { return up; }
  int open_requests() const override { return load; }
  void WatchLiveness(std::function<void(bool)> watcher) override {
    watcher(up);
  }
  void Disconnect() override {}

  testing::PlayedEngine engine;
  bool up = true;
  int load = 0;
};

// The size of the one batch that each replica gets. A load of -1 is a lost one.
std::vector<size_t> Deal(int requests, const std::vector<int>& loads) {
  std::vector<std::unique_ptr<RemoteEngine>> replicas;
  std::vector<testing::PlayedEngine*> engines;
  for (const int load : loads) {
    auto replica = std::make_unique<PlayedReplica>();
    replica->up = load >= 0;
    replica->load = load;
    engines.push_back(&replica->engine);
    replicas.push_back(std::move(replica));
  }
  const auto pool =
      ReplicaPool::Create(std::move(replicas), [](bool) {}).value();
  std::vector<std::pair<RequestId, EngineRequest>> batch(requests);
  for (int i = 0; i < requests; ++i) batch[i].first = i;
  pool->OpenSession([](const std::vector<EngineOutput>&) {})
      ->SubmitAll(std::move(batch));

  std::vector<size_t> sizes;
  for (testing::PlayedEngine* engine : engines) {
    sizes.push_back(engine->batches.empty() ? 0
                                            : engine->batches.Next().size());
    EXPECT_TRUE(engine->batches.empty());
  }
  return sizes;
}

TEST(ReplicaPoolTest, ABatchGoesWholeToTheIdlestLiveReplica) {
  EXPECT_THAT(Deal(64, {-1, 3, 2}), ::testing::ElementsAre(0, 0, 64));
  EXPECT_THAT(Deal(1000, {-1, 0}), ::testing::ElementsAre(0, 1000));
}

TEST(ReplicaPoolTest, ALargeBatchIsDealtOutByLoad) {
  EXPECT_THAT(Deal(200, {0, 1, 500}), ::testing::ElementsAre(128, 72, 0));
}

}  // namespace
}  // namespace lockstep
