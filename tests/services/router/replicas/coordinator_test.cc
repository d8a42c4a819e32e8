#include "services/router/replicas/coordinator.h"

#include <deque>
#include <map>
#include <random>
#include <set>

#include "core/logging.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "prometheus/metric_family.h"
#include "tests/services/router/replicas/fake_replica.h"

namespace lockstep::replicas {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using testing::FakeReplica;
using ::testing::HasSubstr;

constexpr TokenId kPoison = -1;

// A coordinator over fake replicas, with a clock that the test moves.
struct Rig {
  struct Answer {
    EngineRequest request;
    std::vector<TokenId> tokens;
    std::optional<absl::Status> end;
  };

  explicit Rig(int size, const PoolOptions& options = {})
      : replicas(size),
        coordinator("rig", options, [this](SessionId, const EngineOutput& out) {
          Answer& answer = answers.at(out.id);
          EXPECT_FALSE(answer.end) << "an output follows the end";
          if (out.status.ok()) answer.tokens.push_back(out.token);
          if (out.ends_request()) answer.end = out.status;
        }) {
    InitLogging("test", LogLevel::kError);
    for (FakeReplica& replica : replicas) {
      sessions.push_back(
          replica.OpenSession([this](std::vector<EngineOutput> outputs) {
            coordinator.Receive(std::move(outputs));
            coordinator.Settle();
          }));
      coordinator.Add(replica, *sessions.back());
      replica.WatchState([this, &replica](ReplicaState state) {
        coordinator.SetState(replica, state);
        coordinator.Settle();
      });
    }
  }

  // Returns the id of the first of `copies`.
  RequestId Ask(const EngineRequest& request, int copies = 1) {
    const RequestId first = answers.size();
    RequestBatch batch;
    for (int i = 0; i < copies; ++i) {
      batch.emplace_back(answers.size(), request);
      answers.push_back({request});
    }
    coordinator.Submit(0, std::move(batch));
    coordinator.Settle();
    return first;
  }

  RequestId Ask(TokenId prompt = 1) {
    return Ask({.prompt = {prompt}, .max_tokens = 20});
  }

  void Pass(milliseconds time) {
    coordinator.SetTime(now += time);
    coordinator.Expire();
    coordinator.Settle();
  }

  std::vector<int> Loads() const {
    std::vector<int> loads;
    loads.reserve(replicas.size());
    for (const FakeReplica& one : replicas)
      loads.push_back(one.open_requests());
    return loads;
  }

  bool IsWhole(RequestId id) const {
    return answers[id].end == absl::OkStatus() &&
           answers[id].tokens ==
               testing::UndisturbedAnswer(answers[id].request);
  }

  absl::Status End(RequestId id) const {
    return answers[id].end.value_or(absl::UnknownError("still open"));
  }

  // Restarts those that are down, and steps all. One crashes if it runs a
  // poison request that has `fuse` tokens. Returns how many did.
  int StepAll(int fuse = 0) {
    int crashes = 0;
    for (FakeReplica& replica : replicas) {
      if (replica.state() == ReplicaState::kDown) {
        replica.SetState(ReplicaState::kLive);
      }
      crashes += static_cast<int>(!StepOrCrash(replica, fuse));
    }
    Pass(milliseconds(100));
    return crashes;
  }

  static bool StepOrCrash(FakeReplica& replica, int fuse) {
    const bool crashes = replica.Runs([&](const EngineRequest& request) {
      return request.prompt[0] == kPoison &&
             std::ssize(request.generated) >= fuse;
    });
    crashes ? replica.Kill() : replica.Step();
    return !crashes;
  }

  int RunToTheEnd(int fuse = 0) {
    int crashes = 0;
    for (int i = 0; i < 5000 && coordinator.open_requests() > 0; ++i) {
      crashes += StepAll(fuse);
    }
    EXPECT_EQ(coordinator.open_requests(), 0);
    return crashes;
  }

  std::deque<FakeReplica> replicas;
  std::vector<std::unique_ptr<EngineSession>> sessions;
  std::vector<Answer> answers;  // By id.
  Clock::time_point now;
  Coordinator coordinator;
};

// The series of that name which has a label with that value.
double ReadSeries(const std::string& name, const std::string& label = "rig") {
  for (const prometheus::MetricFamily& family : telemetry::CollectSeries()) {
    for (const prometheus::ClientMetric& one : family.metric) {
      if (family.name == name &&
          std::ranges::count(one.label, label,
                             &prometheus::ClientMetric::Label::value) > 0) {
        return one.counter.value + one.gauge.value + one.histogram.sample_sum;
      }
    }
  }
  return -1;
}

TEST(RoutingTest, ABatchGoesWholeToTheIdlestLiveReplica) {
  Rig rig(3);
  rig.replicas[0].Kill();
  rig.replicas[1].report.running = 3;
  rig.replicas[2].report.waiting = 2;
  rig.Ask({.prompt = {1}}, 64);
  EXPECT_THAT(rig.Loads(), ElementsAre(0, 0, 64));
  EXPECT_EQ(rig.replicas[2].batches.size(), 1);
}

TEST(RoutingTest, ALargeBatchIsDealtOutByLoad) {
  Rig rig(3);
  rig.replicas[1].report.running = 1;
  rig.replicas[2].report.running = 500;
  rig.Ask({.prompt = {1}}, 200);
  EXPECT_THAT(rig.Loads(), ElementsAre(128, 72, 0));
}

TEST(RoutingTest, ABurstSpreadsBeforeAnyReportShowsIt) {
  Rig rig(2);
  for (int i = 0; i < 10; ++i) rig.Ask(i);
  EXPECT_THAT(rig.Loads(), ElementsAre(5, 5));
}

TEST(RoutingTest, APrefixDrawsRequestsUntilLoadOutweighsItOrItIsLost) {
  Rig rig(2);
  const auto lands = [&](std::vector<TokenId> prompt, int load_of_second) {
    rig.replicas[1].report.running = load_of_second;
    rig.Ask({.prompt = std::move(prompt), .max_tokens = 1});
    const int where = rig.Loads()[1];
    rig.RunToTheEnd();
    return where;
  };
  rig.replicas[0].report.running = 1;
  EXPECT_EQ(lands({1, 2, 3, 4, 5, 6, 7, 8}, 0), 1);
  EXPECT_EQ(lands({1, 2, 3, 4, 5, 6, 7, 8, 9}, 3), 1);
  EXPECT_EQ(lands({0, 2, 3, 4, 5, 6, 7, 8}, 3), 0);
  EXPECT_EQ(lands({1, 2, 3, 4}, 30), 0);
  EXPECT_EQ(lands({9, 9, 9, 9}, 0), 1);
  rig.replicas[1].Kill();
  rig.replicas[1].SetState(ReplicaState::kLive);
  EXPECT_EQ(lands({9, 9, 9, 9}, 3), 0);
}

TEST(RoutingTest, EqualTokensOfAnotherImageAreNoPrefix) {
  Rig rig(2);
  const auto lands = [&](uint8_t shade, int load_of_second) {
    rig.replicas[1].report.running = load_of_second;
    const auto pixels =
        std::make_shared<ImagePixels>(std::vector<uint8_t>(300, shade));
    rig.Ask({.prompt = {1, 7, 7, 7, 7, 7, 7, 7},
             .max_tokens = 1,
             .images = {{.position = 1, .pixels = pixels}}});
    const int where = rig.Loads()[1];
    rig.RunToTheEnd();
    return where;
  };
  rig.replicas[0].report.running = 1;
  EXPECT_EQ(lands(10, 0), 1);
  EXPECT_EQ(lands(10, 3), 1);
  EXPECT_EQ(lands(20, 3), 0);
}

TEST(FailoverTest, AReplayContinuesAndLateOutputsAreDropped) {
  Rig rig(2);
  const RequestId id = rig.Ask();
  rig.replicas[0].Step(10);
  std::vector<EngineOutput> late = rig.replicas[0].Compute();
  rig.Pass(seconds(2));
  rig.replicas[0].Kill();
  rig.replicas[0].Send(std::move(late));

  const EngineRequest replay = rig.replicas[1].batches.at(0).at(0).second;
  EXPECT_TRUE(replay.moved);
  EXPECT_EQ(replay.generated.size(), 10);
  EXPECT_EQ(ReadSeries("lockstep_replicas", "down"), 1);
  EXPECT_EQ(ReadSeries("lockstep_replica_restarts_total"), 0);
  rig.RunToTheEnd();
  EXPECT_TRUE(rig.IsWhole(id));
  EXPECT_EQ(ReadSeries("lockstep_replicas", "live"), 2);
  EXPECT_EQ(ReadSeries("lockstep_replica_losses_total"), 1);
  EXPECT_EQ(ReadSeries("lockstep_replica_restarts_total"), 1);
  EXPECT_EQ(ReadSeries("lockstep_failovers_total", "lost"), 1);
  EXPECT_EQ(ReadSeries("lockstep_failover_pause_seconds"), 2);
}

TEST(FailoverTest, PromptReportsAreAskedForUntilTheFirstToken) {
  for (const int steps : {0, 1}) {
    Rig rig(2);
    rig.Ask({.prompt = {1},
             .max_tokens = 5,
             .prompt_logprobs = 2,
             .attention = AttentionParts::kKeys});
    rig.replicas[0].Step(steps);
    rig.replicas[0].Kill();
    const EngineRequest replay = rig.replicas[1].batches.at(0).at(0).second;
    EXPECT_EQ(replay.prompt_logprobs.has_value(), steps == 0);
    EXPECT_EQ(replay.attention == AttentionParts::kKeys, steps == 0);
  }
}

TEST(FailoverTest, HeldRequestsAreBoundedAndReplaysGoFirst) {
  Rig rig(1, {.max_held = 2});
  rig.Ask(1);
  rig.replicas[0].SetState(ReplicaState::kDraining);
  rig.Pass(seconds(1));
  rig.Ask({.prompt = {2}, .max_tokens = 5}, 2);
  const RequestId excess = rig.Ask(3);
  rig.replicas[0].Kill();
  EXPECT_TRUE(absl::IsUnavailable(rig.End(excess)));
  EXPECT_EQ(ReadSeries("lockstep_requests_held"), 3);

  rig.replicas[0].batches.clear();
  rig.RunToTheEnd();
  ASSERT_EQ(rig.replicas[0].batches.size(), 2);
  EXPECT_THAT(rig.replicas[0].batches[0][0].second.prompt, ElementsAre(1));
  EXPECT_EQ(rig.replicas[0].batches[1].size(), 2);
  EXPECT_TRUE(rig.IsWhole(0) && rig.IsWhole(1) && rig.IsWhole(2));
}

TEST(FailoverTest, TheLastReplicaTakesWhatComesAsItStartsToDrain) {
  Rig rig(1);
  rig.replicas[0].SetState(ReplicaState::kDraining);
  rig.Pass(milliseconds(100));
  rig.Ask();
  rig.Pass(seconds(1));
  rig.Ask();
  EXPECT_THAT(rig.Loads(), ElementsAre(1));
  EXPECT_EQ(rig.coordinator.held_requests(), 1);
}

TEST(FailoverTest, EachRequestWaitsForTheTimeout) {
  Rig rig(1, {.failover_timeout = seconds(10)});
  const RequestId moved = rig.Ask();
  rig.Pass(seconds(100));
  rig.replicas[0].Kill();
  rig.Pass(seconds(9));
  const RequestId later = rig.Ask();
  EXPECT_EQ(rig.coordinator.held_requests(), 2);
  rig.Pass(seconds(1));
  EXPECT_TRUE(absl::IsUnavailable(rig.End(moved)));
  EXPECT_THAT(rig.End(moved).ToString(), HasSubstr("--failover-timeout"));
  EXPECT_EQ(ReadSeries("lockstep_failover_failures_total", "timeout"), 1);
  rig.RunToTheEnd();
  EXPECT_TRUE(rig.IsWhole(later));
}

TEST(FailoverTest, WithNoTimeoutARequestMovesButDoesNotWait) {
  Rig rig(2, {.failover_timeout = seconds(0)});
  const RequestId id = rig.Ask();
  rig.replicas[0].Kill();
  EXPECT_THAT(rig.Loads(), ElementsAre(0, 1));
  rig.replicas[1].Kill();
  EXPECT_TRUE(absl::IsUnavailable(rig.End(id)));
  EXPECT_TRUE(absl::IsUnavailable(rig.End(rig.Ask())));
}

TEST(FailoverTest, ANewRequestIsRefusedOnceAllAreFullButAReplayWaits) {
  Rig rig(2, {.failover_timeout = seconds(1)});
  rig.replicas[0].capacity = 0;
  rig.replicas[1].capacity = 1;
  const RequestId first = rig.Ask();
  rig.StepAll();
  EXPECT_THAT(rig.Loads(), ElementsAre(0, 1));
  const RequestId second = rig.Ask();
  rig.StepAll();
  EXPECT_TRUE(absl::IsResourceExhausted(rig.End(second)));

  rig.replicas[1].Kill();
  rig.replicas[1].capacity = 0;
  for (int i = 0; i < 100; ++i) rig.StepAll();
  EXPECT_EQ(rig.coordinator.open_requests(), 1);
  rig.replicas[0].capacity = 1;
  rig.RunToTheEnd();
  EXPECT_TRUE(rig.IsWhole(first));
}

TEST(FailoverTest, StreamsLeaveADrainingReplicaOnceAnotherIsLive) {
  Rig rig(2);
  rig.replicas[1].Kill();
  const RequestId id = rig.Ask();
  rig.replicas[0].SetState(ReplicaState::kDraining);
  rig.replicas[0].Step(5);
  EXPECT_EQ(rig.answers[id].tokens.size(), 5);
  rig.replicas[1].SetState(ReplicaState::kLive);
  EXPECT_THAT(rig.Loads(), ElementsAre(0, 1));
  rig.replicas[0].Kill();
  rig.RunToTheEnd();
  EXPECT_TRUE(rig.IsWhole(id));
  EXPECT_EQ(ReadSeries("lockstep_failovers_total", "drain"), 1);
  EXPECT_EQ(ReadSeries("lockstep_replica_losses_total"), 1);
}

TEST(QuarantineTest, APoisonRequestFailsAloneAfterFewCrashes) {
  for (const auto& [size, crowd, fuse, most_crashes] :
       {std::tuple(1, 5, 0, 5), std::tuple(2, 5, 10, 6), std::tuple(3, 0, 0, 5),
        std::tuple(1, 300, 0, 7)}) {
    Rig rig(size);
    const RequestId poison = rig.Ask(kPoison);
    for (int i = 0; i < crowd; ++i) rig.Ask(i);
    EXPECT_LE(rig.RunToTheEnd(fuse), most_crashes);
    EXPECT_TRUE(absl::IsInternal(rig.End(poison))) << rig.End(poison);
    for (int i = 1; i <= crowd; ++i) EXPECT_TRUE(rig.IsWhole(i));
    EXPECT_EQ(ReadSeries("lockstep_failover_failures_total", "crashes"), 1);
  }
}

TEST(QuarantineTest, ALostTrialDoesNotGoOnToTheNextReplica) {
  Rig rig(4);
  rig.Ask(kPoison);
  for (FakeReplica& replica : rig.replicas) Rig::StepOrCrash(replica, 0);
  EXPECT_EQ(rig.coordinator.CountMembers(ReplicaState::kLive), 1);
  EXPECT_EQ(rig.coordinator.held_requests(), 1);
}

TEST(QuarantineTest, ARequestThatMakesProgressSurvivesAnyNumberOfKills) {
  Rig rig(1);
  const RequestId id = rig.Ask({.prompt = {1}, .max_tokens = 201});
  for (int round = 0; round < 50; ++round) {
    for (int kill = 0; kill < 5; ++kill) {
      rig.replicas[0].Step(kill == 0 ? 4 : 0);
      rig.replicas[0].Kill();
      rig.replicas[0].SetState(ReplicaState::kLive);
    }
  }
  rig.RunToTheEnd();
  EXPECT_TRUE(rig.IsWhole(id));
}

// One random thing that a replica does or suffers.
void Disturb(Rig& rig, std::mt19937& random) {
  FakeReplica& replica = rig.replicas[random() % rig.replicas.size()];
  const auto roll = random() % 200;
  if (replica.state() == ReplicaState::kDown) {
    if (roll < 40) replica.SetState(ReplicaState::kLive);
  } else if (roll == 0) {
    std::vector<EngineOutput> late = replica.Compute();
    replica.Kill();
    replica.Send(std::move(late));
  } else if (roll == 1) {  // It freezes, and is given up.
    rig.Pass(milliseconds(random() % 2000));
    replica.Kill();
  } else if (roll == 2) {
    replica.SetState(ReplicaState::kDraining);
  } else if (roll == 3) {
    replica.capacity = 2 + random() % 30;
  } else if (replica.state() == ReplicaState::kDraining &&
             replica.open_requests() == 0) {
    replica.Kill();
  } else {
    Rig::StepOrCrash(replica, /*fuse=*/2);
  }
}

// Returns the requests that it cancelled.
std::set<RequestId> RunChaos(Rig& rig, std::mt19937& random) {
  std::set<RequestId> cancelled;
  for (int turn = 0; turn < 1500; ++turn) {
    if (random() % 15 == 0) {
      const bool poison = random() % 60 == 0;
      rig.Ask({.prompt = {poison ? kPoison : turn},
               .max_tokens = 3 + static_cast<int>(random() % 30)},
              1 + static_cast<int>(random() % 3));
    }
    if (random() % 50 == 0 && !rig.answers.empty()) {
      const RequestId id = rig.answers.size() - 1;
      rig.coordinator.Cancel({0, id});
      cancelled.insert(id);
    }
    Disturb(rig, random);
    rig.Pass(milliseconds(20));
  }
  for (FakeReplica& replica : rig.replicas) {
    replica.SetState(ReplicaState::kLive);
  }
  rig.RunToTheEnd(/*fuse=*/2);
  return cancelled;
}

TEST(FailoverPropertyTest, InnocentRequestsGetTheirUndisturbedAnswers) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Rig rig(1 + seed % 3);
    const std::set<RequestId> cancelled = RunChaos(rig, random);
    int whole = 0;
    for (RequestId id = 0; id < rig.answers.size(); ++id) {
      const Rig::Answer& answer = rig.answers[id];
      const bool refused =
          answer.tokens.empty() && absl::IsResourceExhausted(rig.End(id));
      if (refused || cancelled.contains(id)) continue;
      const bool poison = answer.request.prompt[0] == kPoison;
      EXPECT_TRUE(poison ? absl::IsInternal(rig.End(id)) : rig.IsWhole(id))
          << id << ": " << rig.End(id);
      whole += static_cast<int>(!poison);
    }
    EXPECT_GT(whole, 20);
    EXPECT_THAT(rig.Loads(), ::testing::Each(0));
  }
}

}  // namespace
}  // namespace lockstep::replicas
