// A RemoteEngine against a real WorkerService, with the test as the engine.

#include "worker/rpc/remote_engine.h"

#include <chrono>
#include <future>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "protos/rpc/endpoint.h"
#include "tests/support/scripted_engine.h"
#include "tests/support/status_matchers.h"
#include "worker/rpc/mailbox.h"
#include "worker/rpc/worker_service.h"

namespace lockstep {
namespace {

using ::absl::StatusCode;
using ::lockstep::testing::FailsWith;
using ::lockstep::testing::ScriptedEngine;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

constexpr std::chrono::seconds kHangGuard{60};
constexpr int kMessageLimit = 4 << 20;

// Gives the items of a mailbox one at a time.
template <typename T>
class Inbox {
 public:
  void Push(T item) { mailbox_.Push(std::move(item)); }

  T Next() {
    if (next_ == taken_.size()) {
      CHECK(mailbox_.Await(kHangGuard));
      taken_ = mailbox_.TakeAll();
      next_ = 0;
    }
    return taken_[next_++];
  }

 private:
  Mailbox<T> mailbox_;
  std::vector<T> taken_;
  size_t next_ = 0;
};

struct Client {
  explicit Client(Engine& engine)
      : session(engine.OpenSession([this](std::vector<EngineOutput> step) {
          for (EngineOutput& output : step) outputs.Push(std::move(output));
        })) {}

  Inbox<EngineOutput> outputs;
  std::unique_ptr<EngineSession> session;
};

struct Worker {
  explicit Worker(Engine& engine, const std::string& address = "127.0.0.1:0")
      : server(rpc::Server::Start({.address = address,
                                   .services = {&service->grpc_service()},
                                   .max_request_bytes = kMessageLimit})
                   .value()) {
    service->Open(engine);
  }

  std::unique_ptr<RemoteEngine> Connect() const {
    return RemoteEngine::Connect(server->address(),
                                 std::chrono::steady_clock::now() + kHangGuard)
        .value();
  }

  std::unique_ptr<WorkerService> service = WorkerService::Create();
  std::unique_ptr<rpc::Server> server;
};

class RemoteEngineTest : public ::testing::Test {
 protected:
  ScriptedEngine engine_;
  std::unique_ptr<Worker> worker_ = std::make_unique<Worker>(engine_);
  std::unique_ptr<RemoteEngine> remote_ = worker_->Connect();
  Client client_{*remote_};
};

TEST_F(RemoteEngineTest, DescribesTheModelWithAssetsOfAnySizeAndEncoding) {
  EXPECT_THAT(remote_->info(), FieldsAre("scripted", "llama", "cpu", "print",
                                         12, 3, 20, 16, 5, IsEmpty()));
  const std::string large(40 << 20, '\xff');
  engine_.assets = {large, "b", "c", "d", "e"};
  ASSERT_OK_AND_ASSIGN(const TextAssets assets, remote_->ReadTextAssets());
  EXPECT_TRUE(assets.tokenizer_json == large);
  EXPECT_THAT(assets, FieldsAre(::testing::_, "b", "c", "d", "e"));
}

TEST_F(RemoteEngineTest, CarriesEveryFieldOfARequestAndItsOutputs) {
  client_.session->Submit(7, {.prompt = {1, 2},
                              .generated = {3},
                              .sampling = {0.5F, 4, 0.25F, ~uint64_t{0}},
                              .max_tokens = 5,
                              .stop_tokens = {6},
                              .use_prefix_cache = false});
  const auto [id, request] = engine_.WaitForRequest();
  EXPECT_THAT(request, FieldsAre(ElementsAre(1, 2), ElementsAre(3),
                                 FieldsAre(0.5F, 4, 0.25F, ~uint64_t{0}), 5,
                                 ElementsAre(6), false, false));
  EXPECT_EQ(remote_->open_requests(), 1);

  engine_.Emit(id, {9, 6}, FinishReason::kStop);
  EXPECT_THAT(client_.outputs.Next(),
              FieldsAre(7, absl::OkStatus(), 9, 3, std::nullopt, 1, IsEmpty()));
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kStop);
  EXPECT_EQ(remote_->open_requests(), 0);
}

TEST_F(RemoteEngineTest, ARequestFailsAlone) {
  client_.session->Submit(1, {.want_logits = true});
  EXPECT_THAT(client_.outputs.Next().status,
              FailsWith(StatusCode::kInvalidArgument, "Logits RPC"));

  const absl::Status error = absl::ResourceExhaustedError("not UTF-8: \xff");
  client_.session->Submit(2, {});
  engine_.Fail(engine_.WaitForRequest().id, error);
  EXPECT_EQ(client_.outputs.Next().status, error);
  EXPECT_TRUE(remote_->live());
}

TEST_F(RemoteEngineTest, AGapOrARepeatEndsTheRequestAndItsWork) {
  RequestId next_id = 0;
  for (const int slip : {1, -1}) {
    client_.session->Submit(next_id++, {.prompt = {1, 2}});
    const RequestId id = engine_.WaitForRequest().id;
    engine_.Emit(id, {4});
    engine_.Advance(id, slip);
    engine_.Emit(id, {5, 6});
    EXPECT_EQ(client_.outputs.Next().token, 4);
    ASSERT_THAT(client_.outputs.Next().status,
                FailsWith(StatusCode::kInternal, "where 3 was due"));
    EXPECT_TRUE(engine_.WaitForCancel(id));
    EXPECT_EQ(remote_->open_requests(), 0);
  }
}

TEST_F(RemoteEngineTest, SessionsWithEqualIdsStayApartAndCancel) {
  Client other(*remote_);
  client_.session->Submit(1, {});
  const RequestId first = engine_.WaitForRequest().id;
  other.session->Submit(1, {});
  const RequestId second = engine_.WaitForRequest().id;

  client_.session->Cancel(1);
  EXPECT_TRUE(engine_.WaitForCancel(first));
  engine_.Emit(first, {4});
  engine_.Emit(second, {5});
  EXPECT_EQ(other.outputs.Next().token, 5);
  EXPECT_FALSE(engine_.WasCancelled(second));

  other.session.reset();
  EXPECT_TRUE(engine_.WaitForCancel(second));
  EXPECT_EQ(remote_->open_requests(), 0);
}

TEST_F(RemoteEngineTest, SubmitsThatPileUpStayUnderTheMessageLimit) {
  constexpr int kRequests = 64;
  // A negative id takes ten bytes, so these come to eight times the limit.
  const std::vector<TokenId> prompt(kMessageLimit / 80, -1);
  for (int i = 0; i < kRequests; ++i) {
    client_.session->Submit(i, {.prompt = prompt, .max_tokens = i});
  }
  for (int i = 0; i < kRequests; ++i) {
    EXPECT_EQ(engine_.WaitForRequest().request.max_tokens, i);
  }
}

TEST_F(RemoteEngineTest, FailsRequestsWhileTheWorkerIsAwayThenReconnects) {
  Inbox<bool> liveness;
  remote_->WatchLiveness([&](bool live) { liveness.Push(live); });
  EXPECT_TRUE(liveness.Next());
  client_.session->Submit(1, {});
  engine_.WaitForRequest();

  const std::string address = worker_->server->address();
  worker_.reset();
  EXPECT_FALSE(liveness.Next());
  client_.session->Submit(2, {});
  for (const RequestId id : {1, 2}) {
    const EngineOutput output = client_.outputs.Next();
    EXPECT_EQ(output.id, id);
    EXPECT_THAT(output.status, FailsWith(StatusCode::kUnavailable, "lost"));
  }

  worker_ = std::make_unique<Worker>(engine_, address);
  EXPECT_TRUE(liveness.Next());
  client_.session->Submit(3, {});
  engine_.Emit(engine_.WaitForRequest().id, {8}, FinishReason::kLength);
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kLength);
  remote_->WatchLiveness([](bool) {});
}

// Answers a request with tokens without end, until its session is destroyed.
class FloodingEngine final : public Engine {
 public:
  const EngineInfo& info() const override { return info_; }
  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    return TextAssets();
  }
  std::unique_ptr<EngineSession> OpenSession(OutputCallback callback) override {
    return std::make_unique<Session>(std::move(callback), flood_ended);
  }

  Inbox<bool> flood_ended;

 private:
  struct Session final : EngineSession {
    Session(OutputCallback callback, Inbox<bool>& ended)
        : callback(std::move(callback)), ended(ended) {}

    void Submit(RequestId id, EngineRequest /*request*/) override {
      flood = std::jthread([this, id](const std::stop_token& stop) {
        int position = 0;
        while (!stop.stop_requested()) {
          std::vector<EngineOutput> step(1000, {.id = id});
          for (EngineOutput& output : step) output.position = position++;
          callback(std::move(step));
        }
        ended.Push(true);
      });
    }
    void Cancel(RequestId /*id*/) override {}

    OutputCallback callback;
    Inbox<bool>& ended;
    std::jthread flood;
  };

  EngineInfo info_;
};

TEST(WorkerServiceTest, CutsOffARouterThatStopsReading) {
  FloodingEngine engine;
  const Worker worker(engine);
  const std::unique_ptr<RemoteEngine> remote = worker.Connect();
  std::promise<void> resume;
  const std::future<void> resumed = resume.get_future();
  Inbox<absl::Status> ending;
  const auto session =
      remote->OpenSession([&](const std::vector<EngineOutput>& step) {
        resumed.wait();
        if (step.back().ends_request()) ending.Push(step.back().status);
      });

  session->Submit(1, {});
  EXPECT_TRUE(engine.flood_ended.Next());
  resume.set_value();
  EXPECT_THAT(ending.Next(), FailsWith(StatusCode::kUnavailable, "lost"));
}

}  // namespace
}  // namespace lockstep
