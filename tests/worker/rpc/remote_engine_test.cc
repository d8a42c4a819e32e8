// A RemoteEngine against a real WorkerService, with the test as the engine.

#include "worker/rpc/remote_engine.h"

#include <chrono>
#include <future>
#include <limits>
#include <memory>
#include <mutex>
#include <numeric>
#include <stop_token>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "protos/rpc/endpoint.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/connect_to_worker.h"
#include "tests/worker/rpc/played_engine.h"
#include "worker/rpc/worker_service.h"

namespace lockstep {
namespace {

using ::absl::StatusCode;
using ::lockstep::testing::FailsWith;
using ::lockstep::testing::Inbox;
using ::lockstep::testing::kHangGuard;
using ::lockstep::testing::PlayedEngine;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

using Job = PlayedEngine::Job;

constexpr int kMessageLimit = 4 << 20;

std::vector<float> Ramp(size_t size, float first) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct Client {
  explicit Client(Engine& engine)
      : session(engine.OpenSession([this](std::vector<EngineOutput> step) {
          for (EngineOutput& output : step) outputs.Push(std::move(output));
        })) {}

  Inbox<EngineOutput> outputs;
  std::unique_ptr<EngineSession> session;
};

// A client whose callback blocks until Resume(), so that its stream is not
// read.
struct StalledClient {
  explicit StalledClient(Engine& engine)
      : session(engine.OpenSession([this](std::vector<EngineOutput> step) {
          resumed.wait();
          for (EngineOutput& output : step) outputs.Push(std::move(output));
        })) {}

  void Resume() { resume.set_value(); }

  std::promise<void> resume;
  std::future<void> resumed = resume.get_future();
  Inbox<EngineOutput> outputs;
  std::unique_ptr<EngineSession> session;
};

struct Worker {
  explicit Worker(Engine& engine, const std::string& address = "127.0.0.1:0",
                  const rpc::ClusterCredentials& credentials = {})
      : service(WorkerService::Create(credentials)),
        server(rpc::Server::Start({.address = address,
                                   .services = {&service->grpc_service()},
                                   .max_request_bytes = kMessageLimit})
                   .value()) {
    service->Open(engine, std::chrono::milliseconds(2));
  }

  std::unique_ptr<RemoteEngine> Connect(const LinkOptions& options = {}) const {
    return testing::ConnectToWorker(
               server->address(), std::chrono::steady_clock::now() + kHangGuard,
               options)
        .value();
  }

  std::unique_ptr<WorkerService> service;
  std::unique_ptr<rpc::Server> server;
};

// The states that an engine goes through, from the one that it is in.
struct StateLog {
  explicit StateLog(RemoteEngine& watched) : remote(watched) {
    remote.WatchState([this](ReplicaState state) { states.Push(state); });
  }
  ~StateLog() { remote.WatchState(nullptr); }

  RemoteEngine& remote;
  Inbox<ReplicaState> states;
};

template <typename Condition>
void PollUntil(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kHangGuard;
  while (!condition()) {
    CHECK(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

class RemoteEngineTest : public ::testing::Test {
 protected:
  PlayedEngine engine_;
  std::unique_ptr<Worker> worker_ = std::make_unique<Worker>(engine_);
  std::unique_ptr<RemoteEngine> remote_ = worker_->Connect();
  Client client_{*remote_};
};

// Each of these runs on the session stream, and on the bulk stream.
class EitherStreamTest : public RemoteEngineTest,
                         public ::testing::WithParamInterface<bool> {
 protected:
  static EngineRequest Request(std::vector<TokenId> prompt = {}) {
    return {.prompt = std::move(prompt), .want_logits = GetParam()};
  }
};

INSTANTIATE_TEST_SUITE_P(Bulk, EitherStreamTest, ::testing::Bool());

TEST_F(RemoteEngineTest, DescribesTheModelWithAssetsOfAnySizeAndEncoding) {
  const auto& [name, type, device, fingerprint, vocabulary, layers, hidden,
               context, ranks, eos, heads, kv_heads, head_dim, images,
               recurrent, bits, group] = remote_->info();
  EXPECT_THAT(std::tie(name, type, device, fingerprint, vocabulary, layers,
                       hidden, context, ranks, eos),
              FieldsAre("name", "llama", "cpu", "print", 12, 3, 20, 16, 5,
                        ElementsAre(7)));
  EXPECT_THAT(
      std::tie(heads, kv_heads, head_dim, images, recurrent, bits, group),
      FieldsAre(8, 2, 64, std::nullopt, 1, 4, 32));
  engine_.engine_info.image_format = {
      4, 3, ImageFormat::Filter::kBicubic, 2, 9, 10, 11, "\n"};
  EXPECT_EQ(Worker(engine_).Connect()->info().image_format,
            engine_.engine_info.image_format);
  const std::string large(40 << 20, '\xff');
  engine_.assets = {large, "b", "c", "d", "e", "\xff", "g", "h"};
  ASSERT_OK_AND_ASSIGN(const TextAssets assets, remote_->ReadTextAssets());
  EXPECT_TRUE(assets.tokenizer_json == large);
  EXPECT_THAT(assets,
              FieldsAre(::testing::_, "b", "c", "d", "e", "\xff", "g", "h"));
}

// Like FieldsAre(), which takes at most 16, the binding stops compiling when
// the struct gains a field.
TEST_F(RemoteEngineTest, CarriesEveryFieldOfARequest) {
  constexpr float kBan = -std::numeric_limits<float>::infinity();
  const auto pixels =
      std::make_shared<ImagePixels>(std::vector<uint8_t>{'a', 'b', 'c'});
  client_.session->Submit(
      7, {.prompt = {1, 2},
          .generated = {3},
          .sampling = {0.5F, 4, 0.25F, ~uint64_t{0}, 0.125F, 2, -1, 1.5F},
          .max_tokens = 5,
          .stop_tokens = {6},
          .use_prefix_cache = false,
          .want_logits = true,
          .logit_bias = {{8, kBan}, {9, 3}},
          .min_tokens = 10,
          .thinking = {11, 12, 13, true, 14, -1},
          .logprobs = 0,
          .prompt_logprobs = 14,
          .attention = AttentionParts::kKeysAndQueries,
          .want_step_times = true,
          .log_id = "id \xff",
          .moved = true,
          .images = {{1, pixels}}});
  const auto [prompt, generated, sampling, max_tokens, stop_tokens,
              use_prefix_cache, want_logits, logit_bias, min_tokens, thinking,
              logprobs, prompt_logprobs, attention, want_step_times, log_id,
              moved, images] = engine_.NextJob().request;
  ASSERT_THAT(images, ElementsAre(FieldsAre(1, ::testing::NotNull())));
  EXPECT_EQ(images[0].pixels->rgb(), pixels->rgb());
  EXPECT_EQ(images[0].pixels->digest(), pixels->digest());
  EXPECT_THAT(
      std::tie(prompt, generated, sampling, max_tokens, stop_tokens,
               use_prefix_cache, want_logits, logit_bias, min_tokens, thinking,
               logprobs, prompt_logprobs, attention, want_step_times, log_id,
               moved),
      FieldsAre(ElementsAre(1, 2), ElementsAre(3),
                FieldsAre(0.5F, 4, 0.25F, ~uint64_t{0}, 0.125F, 2, -1, 1.5F), 5,
                ElementsAre(6), false, true,
                ElementsAre(TokenBias{8, kBan}, TokenBias{9, 3}), 10,
                FieldsAre(11, 12, 13, true, 14, -1), 0, 14,
                AttentionParts::kKeysAndQueries, true, "id \xff", true));

  client_.session->Submit(8, {.attention = AttentionParts::kKeys});
  const EngineRequest plain = engine_.NextJob().request;
  EXPECT_EQ(plain.attention, AttentionParts::kKeys);
  EXPECT_FALSE(plain.logprobs || plain.prompt_logprobs || plain.want_logits);
}

TEST_P(EitherStreamTest, CarriesEverySmallFieldOfAnOutput) {
  using std::chrono::nanoseconds;
  client_.session->Submit(7, Request({1, 2, 3}));
  Job job = engine_.NextJob();
  EXPECT_EQ(remote_->open_requests(), 1);
  const TokenScores scores{-0.5F, {{4, -0.25F}, {9, -0.5F}}};
  job.Emit({.token = 9,
            .cached_tokens = 2,
            .scores = scores,
            .forced = true,
            .step_times = {nanoseconds(5), nanoseconds(6)},
            .memory = {int64_t{1} << 40, 8}});
  job.Emit({.finish_reason = FinishReason::kStop});

  EXPECT_THAT(client_.outputs.Next(),
              FieldsAre(7, absl::OkStatus(), 9, 3, std::nullopt, 2, IsEmpty(),
                        scores, true, FieldsAre(nanoseconds(5), nanoseconds(6)),
                        FieldsAre(int64_t{1} << 40, 8), IsEmpty(), nullptr));
  const EngineOutput last = client_.outputs.Next();
  EXPECT_EQ(last.finish_reason, FinishReason::kStop);
  EXPECT_FALSE(last.scores.has_value());
  EXPECT_EQ(remote_->open_requests(), 0);
}

TEST_F(RemoteEngineTest, CarriesBulkDataOfManyPiecesAndThenMoreTokens) {
  EngineOutput sent{
      .token = 1,
      .logits = Ramp(150'000, 0),
      .attention = std::make_shared<AttentionSnapshot>(AttentionSnapshot{
          "qwen3",
          5,
          6,
          2,
          1,
          {{.keys = {Ramp(200'000, 1), Ramp(3, 2)}, .queries = {Ramp(9, 3)}},
           {.index = 3},
           {.keys = {{}, Ramp(1 << 16, 4)}, .index = 7}}})};
  for (const float value : Ramp(2500, -2500)) {
    sent.prompt_scores.push_back({value, {{3, value / 2}}});
  }
  client_.session->Submit(1, {.want_logits = true});
  Job job = engine_.NextJob();
  job.Deliver({job.Stamp(sent), job.Stamp({.token = 2, .logits = {5}})});

  const EngineOutput first = client_.outputs.Next();
  EXPECT_TRUE(first.logits == sent.logits);
  EXPECT_TRUE(first.prompt_scores == sent.prompt_scores);
  EXPECT_TRUE(first.attention && *first.attention == *sent.attention);
  const EngineOutput second = client_.outputs.Next();
  EXPECT_THAT(second.logits, ElementsAre(5));
  EXPECT_TRUE(second.prompt_scores.empty() && second.attention == nullptr);
}

TEST_F(RemoteEngineTest, LayersWithoutAnIndexAreNumberedInOrder) {
  auto snapshot = std::make_shared<AttentionSnapshot>();
  snapshot->layers.resize(3);
  client_.session->Submit(1, {.attention = AttentionParts::kKeys});
  engine_.NextJob().Emit({.attention = std::move(snapshot)});
  EXPECT_EQ(client_.outputs.Next().attention->layers.at(2).index, 2);
}

TEST_F(RemoteEngineTest, CarriesASnapshotThatIsLargerThanAnyMessage) {
  constexpr size_t kValues = (rpc::kMaxMessageBytes / sizeof(float)) + 1;
  auto snapshot = std::make_shared<AttentionSnapshot>();
  snapshot->layers.emplace_back().keys.emplace_back(kValues).back() = 7;
  client_.session->Submit(1, {.attention = AttentionParts::kKeys});
  engine_.NextJob().Emit({.attention = std::move(snapshot)});

  const EngineOutput output = client_.outputs.Next();
  ASSERT_OK(output.status);
  const std::vector<float>& head = output.attention->layers.at(0).keys.at(0);
  ASSERT_EQ(head.size(), kValues);
  EXPECT_EQ(head.back(), 7);
}

TEST_P(EitherStreamTest, ARequestFailsAlone) {
  const absl::Status error = absl::ResourceExhaustedError("not UTF-8: \xff");
  client_.session->Submit(2, Request());
  engine_.NextJob().Emit({.status = error});
  EXPECT_EQ(client_.outputs.Next().status, error);
  EXPECT_EQ(remote_->state(), ReplicaState::kLive);
}

TEST_P(EitherStreamTest, AGapOrARepeatEndsTheRequestAndItsWork) {
  RequestId next_id = 0;
  for (const int slip : {1, -1}) {
    client_.session->Submit(next_id++, Request({1, 2}));
    Job job = engine_.NextJob();
    job.Emit({.token = 4});
    job.position += slip;
    job.Emit({.token = 5});
    job.Emit({.token = 6});
    EXPECT_EQ(client_.outputs.Next().token, 4);
    ASSERT_THAT(client_.outputs.Next().status,
                FailsWith(StatusCode::kInternal, "where 3 was due"));
    EXPECT_EQ(engine_.cancels.Next(), job.id);
    EXPECT_EQ(remote_->open_requests(), 0);
  }
}

TEST_P(EitherStreamTest, SessionsWithEqualIdsStayApartAndCancel) {
  Client other(*remote_);
  client_.session->Submit(1, Request());
  Job first = engine_.NextJob();
  other.session->Submit(1, Request());
  Job second = engine_.NextJob();

  client_.session->Cancel(1);
  EXPECT_EQ(engine_.cancels.Next(), first.id);
  first.Emit({.token = 4});
  second.Emit({.token = 5});
  EXPECT_EQ(other.outputs.Next().token, 5);
  EXPECT_TRUE(client_.outputs.empty());
  EXPECT_TRUE(engine_.cancels.empty());

  other.session.reset();
  EXPECT_EQ(engine_.cancels.Next(), second.id);
  EXPECT_EQ(remote_->open_requests(), 0);
}

TEST_P(EitherStreamTest, ABatchOverTheMessageLimitArrivesWholeAndTogether) {
  constexpr int kRequests = 24;
  // A negative id takes ten bytes, so these come to three times the limit.
  const std::vector<TokenId> prompt(kMessageLimit / 80, -1);
  RequestBatch requests;
  for (int i = 0; i < kRequests; ++i) {
    requests.emplace_back(i, EngineRequest{.prompt = prompt, .max_tokens = i});
  }
  requests.back().second.want_logits = GetParam();
  client_.session->SubmitAll(std::move(requests));

  const std::vector<Job> batch = engine_.batches.Next();
  ASSERT_EQ(batch.size(), kRequests);
  for (int i = 0; i < kRequests; ++i) EXPECT_EQ(batch[i].request.max_tokens, i);
}

TEST_F(RemoteEngineTest, ABatchOfManyMessagesDoesNotWaitForTheNext) {
  std::unique_lock stall(engine_.gate);
  client_.session->Submit(0, {});
  engine_.NextJob();
  // Two fit in a message, so a batch of three ends within one.
  const EngineRequest request = {.prompt = std::vector<TokenId>(100'000, -1)};
  for (RequestId id = 1; id < 25; id += 3) {
    client_.session->SubmitAll(
        {{id, request}, {id + 1, request}, {id + 2, request}});
  }
  stall.unlock();
  for (int i = 0; i < 8; ++i) ASSERT_EQ(engine_.batches.Next().size(), 3);
}

// A worker that has stopped reading, and a batch of 160 MiB that waits for it.
class BackedUpTest : public RemoteEngineTest {
 protected:
  static constexpr RequestId kBatch = 160;

  BackedUpTest() {
    client_.session->Submit(kBatch, {});
    engine_.NextJob();
    RequestBatch requests;
    for (RequestId id = 0; id < kBatch; ++id) {
      requests.emplace_back(
          id, EngineRequest{.prompt = std::vector<TokenId>(1 << 18, -1)});
    }
    client_.session->SubmitAll(std::move(requests));
  }

  std::unique_lock<std::mutex> stall_{engine_.gate};
};

TEST_F(BackedUpTest, WhatIsCancelledWhileItWaitsNeverReachesTheEngine) {
  for (RequestId id = 1; id < kBatch; ++id) client_.session->Cancel(id);
  stall_.unlock();
  ASSERT_EQ(engine_.batches.Next().size(), 1);
  client_.session->Submit(kBatch + 1, {.max_tokens = 7});
  EXPECT_EQ(engine_.NextJob().request.max_tokens, 7);
  EXPECT_TRUE(engine_.cancels.empty());
}

TEST_F(BackedUpTest, MoreIsRefusedUntilThereIsRoom) {
  client_.session->Submit(kBatch + 1, {});
  for (RequestId id = 0; id < kBatch; ++id) client_.session->Cancel(id);
  client_.session->Submit(kBatch + 2, {.max_tokens = 7});
  stall_.unlock();
  ASSERT_EQ(engine_.NextJob().request.max_tokens, 7);
  const EngineOutput refusal = client_.outputs.Next();
  EXPECT_EQ(refusal.id, kBatch + 1);
  EXPECT_THAT(refusal.status,
              FailsWith(StatusCode::kResourceExhausted, "wait to be sent"));
}

TEST_P(EitherStreamTest, FailsRequestsWhileTheWorkerIsAwayThenReconnects) {
  StateLog log(*remote_);
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  client_.session->Submit(1, Request());
  engine_.NextJob();

  const std::string address = worker_->server->address();
  worker_.reset();
  EXPECT_EQ(log.states.Next(), ReplicaState::kDown);
  EXPECT_TRUE(absl::IsUnavailable(remote_->trouble()));
  client_.session->Submit(2, Request());
  for (const RequestId id : {1, 2}) {
    const EngineOutput output = client_.outputs.Next();
    EXPECT_EQ(output.id, id);
    EXPECT_THAT(output.status, FailsWith(StatusCode::kUnavailable, "lost"));
  }

  worker_ = std::make_unique<Worker>(engine_, address);
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  EXPECT_TRUE(remote_->trouble().ok());
  client_.session->Submit(3, Request());
  engine_.NextJob().Emit({.finish_reason = FinishReason::kLength});
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kLength);
}

TEST_F(RemoteEngineTest, ReportsTheLoadAtOnceAndAsItChanges) {
  EXPECT_THAT(remote_->load(), FieldsAre(1, 2, 3, 4, 5, 6, 7, 8));
  engine_.waiting = 9;
  PollUntil([this] { return remote_->load().waiting == 9; });
}

TEST_P(EitherStreamTest, AFailedEngineIsDownBeforeItsRequestsEnd) {
  Inbox<std::string> events;
  remote_->WatchState([&](ReplicaState state) {
    if (state == ReplicaState::kDown) events.Push("down");
  });
  const auto session =
      remote_->OpenSession([&](std::vector<EngineOutput> step) {
        events.Push(absl::StatusCodeToString(step.front().status.code()));
      });
  session->Submit(1, Request());
  engine_.NextJob().Emit({.status = absl::UnavailableError("a step failed")});
  EXPECT_EQ(events.Next(), "down");
  EXPECT_EQ(events.Next(), "UNAVAILABLE");
  remote_->WatchState(nullptr);
}

TEST_F(RemoteEngineTest, AWorkerWithAnotherFingerprintEndsItForGood) {
  StateLog log(*remote_);
  const std::string address = worker_->server->address();
  worker_.reset();
  engine_.engine_info.fingerprint = "other";
  worker_ = std::make_unique<Worker>(engine_, address);
  for (const ReplicaState state :
       {ReplicaState::kLive, ReplicaState::kDown, ReplicaState::kReplaced}) {
    EXPECT_EQ(log.states.Next(), state);
  }
  EXPECT_THAT(remote_->trouble(), FailsWith(StatusCode::kFailedPrecondition,
                                            "from print to other"));
  EXPECT_EQ(remote_->info().fingerprint, "print");
}

TEST_F(RemoteEngineTest, OpenKeepsTryingUntilAWorkerTakesItsToken) {
  const Worker guarded(engine_, "127.0.0.1:0", {.tokens = {"old"}});
  const std::string address = guarded.server->address();
  const auto remote =
      RemoteEngine::Open(address, {.credentials = {.tokens = {"new"}}});
  PollUntil([&] { return !remote->trouble().ok(); });
  EXPECT_THAT(remote->trouble(),
              FailsWith(StatusCode::kUnauthenticated, "token is wrong"));
  EXPECT_EQ(remote->state(), ReplicaState::kConnecting);
  EXPECT_THAT(remote->info().fingerprint, IsEmpty());
  EXPECT_TRUE(absl::IsUnavailable(remote->ReadTextAssets().status()));

  guarded.server->Shutdown();
  const Worker rotated(engine_, address, {.tokens = {"old", "new"}});
  PollUntil([&] { return remote->state() == ReplicaState::kLive; });
  EXPECT_OK(remote->ReadTextAssets().status());
}

TEST_P(EitherStreamTest, ADrainTellsTheRouterAndWaitsForItsRequests) {
  StateLog log(*remote_);
  client_.session->Submit(1, Request());
  Job job = engine_.NextJob();
  auto drained =
      std::async(std::launch::async, [this] { worker_->service->Drain({}); });
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  EXPECT_EQ(log.states.Next(), ReplicaState::kDraining);
  EXPECT_EQ(worker_->Connect()->state(), ReplicaState::kDraining);
  EXPECT_EQ(drained.wait_for(std::chrono::milliseconds(400)),
            std::future_status::timeout);

  job.Emit({.finish_reason = FinishReason::kStop});
  drained.get();
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kStop);
}

TEST_F(RemoteEngineTest, ADrainEndsAtItsStopAndCancelsNothing) {
  client_.session->Submit(1, {});
  Job job = engine_.NextJob();
  std::jthread([this](const std::stop_token& stop) {
    worker_->service->Drain(stop);
  }).request_stop();
  job.Emit({.token = 4});
  EXPECT_EQ(client_.outputs.Next().token, 4);
}

TEST_F(RemoteEngineTest, NeitherIdlenessNorASlowCallbackIsSilence) {
  constexpr std::chrono::milliseconds kTimeout(800);
  const auto remote = worker_->Connect({.worker_timeout = kTimeout});
  const auto idle = worker_->Connect({.worker_timeout = kTimeout});
  StateLog log(*remote);
  StateLog idle_log(*idle);
  StalledClient stalled(*remote);
  stalled.session->Submit(1, {});
  Job job = engine_.NextJob();
  job.Emit({.token = 4});
  std::this_thread::sleep_for(kTimeout * 3 / 2);
  stalled.Resume();
  job.Emit({.token = 5});
  EXPECT_EQ(stalled.outputs.Next().token, 4);
  EXPECT_EQ(stalled.outputs.Next().token, 5);
  for (StateLog* seen : {&log, &idle_log}) {
    EXPECT_EQ(seen->states.Next(), ReplicaState::kLive);
    EXPECT_TRUE(seen->states.empty());
  }
}

TEST_F(RemoteEngineTest, CutsOffARouterThatStopsReading) {
  StalledClient stalled(*remote_);
  stalled.session->Submit(1, {});
  Job job = engine_.NextJob();
  job.Emit({});
  // This fills the pipe much sooner than tokens would.
  stalled.session->Submit(2, {});
  engine_.NextJob().Emit(
      {.status = absl::AbortedError(std::string(16 << 20, 'x'))});
  std::vector<EngineOutput> step;
  do {
    step.assign(1000, {});
    for (EngineOutput& output : step) output = job.Stamp({});
  } while (job.Deliver(std::move(step)));

  stalled.Resume();
  EngineOutput last;
  while (last.id != 1 || last.status.ok()) last = stalled.outputs.Next();
  EXPECT_THAT(last.status, FailsWith(StatusCode::kUnavailable, "lost"));
}

TEST_F(RemoteEngineTest, UnreadBulkDataIsPausedAndHoldsUpNoOtherRequest) {
  StalledClient stalled(*remote_);
  stalled.session->Submit(1, {.want_logits = true});
  Job job = engine_.NextJob();
  const std::vector<float> logits(1 << 18);
  while (engine_.cancels.empty()) {
    job.Emit({.token = job.position, .logits = logits});
  }

  client_.session->Submit(1, {});
  // The pipe may have had room left, so that a replay comes first.
  std::vector<Job> replays;
  Job other = engine_.NextJob();
  if (other.request.want_logits) {
    replays.push_back(std::exchange(other, engine_.NextJob()));
  }
  other.Emit({.token = 9});
  EXPECT_EQ(client_.outputs.Next().token, 9);

  stalled.Resume();
  Job replay = replays.empty() ? engine_.NextJob() : replays.front();
  const int last = replay.position;
  EXPECT_LT(last, job.position);
  replay.Emit({.token = last, .finish_reason = FinishReason::kLength});
  for (int i = 0; i <= last; ++i) ASSERT_EQ(stalled.outputs.Next().token, i);
  EXPECT_EQ(remote_->open_requests(), 1);
}

}  // namespace
}  // namespace lockstep
