// The remote backend against a router in this process, whose engine and host
// the test plays.

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/registry.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "protos/rpc/endpoint.h"
#include "services/router/router_server.h"
#include "tests/protos/rpc/certificates.h"
#include "tests/services/backends/read_stream.h"
#include "tests/support/scripted_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

using Code = absl::StatusCode;
using S = testing::ScriptedEngine;
using testing::Eventually;
using testing::FailsWith;
using testing::Ids;
using testing::ReadError;
using testing::ReadIds;

// It "loads" any path as the model "scripted", and "slow" until it is stopped.
class ScriptedHost final : public ModelHost {
 public:
  absl::StatusOr<Loaded> Load(const LoadRequest& request,
                              const std::stop_token& stop) override {
    std::unique_lock lock(mutex_);
    last_load_ = request;
    ++loads;
    if (request.path == "slow") {
      stopped_.wait(lock, stop, [] { return false; });
      return absl::CancelledError("stopped");
    }
    RETURN_IF_ERROR(refusal);
    return Loaded{.name = "scripted", .started = request.path != "scripted"};
  }

  absl::StatusOr<bool> Close(const std::string& name) override {
    EXPECT_EQ(name, "scripted");
    ++closes;
    return true;
  }

  absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string& /*path*/, const std::stop_token& /*stop*/) override {
    return absl::UnimplementedError("no test here asks");
  }

  LoadRequest last_load() {
    const std::lock_guard lock(mutex_);
    return last_load_;
  }

  absl::Status refusal;
  std::atomic<int> loads = 0;
  std::atomic<int> closes = 0;

 private:
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  LoadRequest last_load_;
};

class RemoteBackendTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(router_,
                         RouterServer::Listen("127.0.0.1:0", state_, host_));
    EXPECT_THAT(Connect(""), FailsWith(Code::kUnavailable, "still loading"));
    ASSERT_OK_AND_ASSIGN(auto served, MakeTextModel(engine_));
    ASSERT_OK(state_.models.Add(std::move(served)));
    ASSERT_OK_AND_ASSIGN(model_, Connect("scripted"));
  }

  absl::StatusOr<std::unique_ptr<TextModel>> Connect(const std::string& path,
                                                     LoadOptions options = {
                                                         .api_key = "user"}) {
    options.backend = "remote";
    options.address = router_->address();
    return LoadModel(path, options);
  }

  std::shared_ptr<S> engine_ = std::make_shared<S>();
  FrontState state_{{}, Access({"user"}, {"admin"})};
  ScriptedHost host_;
  std::unique_ptr<RouterServer> router_;
  std::unique_ptr<TextModel> model_;
};

TEST_F(RemoteBackendTest, AnErrorKeepsItsCodeAndTheTokensBeforeIt) {
  TokenStream stream = model_->Generate(Ids{3}, {});
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, Ids(100, S::kA));
  engine_->Fail(id, absl::ResourceExhaustedError(std::string(20'000, '%')));
  EXPECT_EQ(ReadIds(stream), Ids(100, S::kA));
  EXPECT_THAT(stream.Err(), FailsWith(Code::kResourceExhausted, "%%%..."));
}

TEST_F(RemoteBackendTest, ARequestsIdReachesTheEngineUnlessItIsUnfit) {
  const TokenStream stream = model_->Generate(Ids{3}, {.request_id = "one"});
  EXPECT_EQ(engine_->WaitForRequest().request.log_id, "one");
  auto results = std::async(std::launch::async, [&] {
    return model_->BatchGenerate({Ids{3}}, {.request_id = "two"});
  });
  const auto submitted = engine_->WaitForRequest();
  engine_->Fail(submitted.id, absl::UnavailableError("lost"));
  EXPECT_EQ(submitted.request.log_id, "two");
  EXPECT_OK(results.get());

  TokenStream unfit = model_->Generate(Ids{3}, {.request_id = "a\nb"});
  EXPECT_EQ(ReadIds(unfit), Ids());
  EXPECT_THAT(unfit.Err(), FailsWith(Code::kInvalidArgument, "request_id"));
}

TEST_F(RemoteBackendTest, ABatchKeepsTheTokensBeforeAPromptsError) {
  auto results = std::async(std::launch::async, [&] {
    return model_->BatchGenerate({Ids{3}}, {}).value();
  });
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, {S::kA, S::kB});
  engine_->Fail(id, absl::UnavailableError("lost"));
  const BatchResult result = results.get().at(0);
  EXPECT_EQ(result.text, "ab");
  EXPECT_THAT(result.outcome.value_or(Outcome()).status,
              FailsWith(Code::kUnavailable, "lost"));
}

TEST_F(RemoteBackendTest, CancellingReachesTheEngineQueuedOrRunning) {
  for (const bool running : {false, true}) {
    TokenStream stream = model_->Generate("a", {});
    const RequestId id = engine_->WaitForRequest().id;
    if (running) {
      engine_->Emit(id, {S::kA});
      stream.begin();
    }
    stream.Cancel();
    EXPECT_TRUE(engine_->WaitForCancel(id));
  }
}

TEST_F(RemoteBackendTest, AReaderThatStopsPausesTheEngineAndLosesNothing) {
  TokenStream stream = model_->Generate("a", {});
  const RequestId first_id = engine_->WaitForRequest().id;
  const auto token_at = [](size_t i) { return S::kA + (i % 3); };
  for (size_t i = 0; !engine_->WasCancelled(first_id); ++i) {
    ASSERT_LT(i, 20'000'000);
    engine_->Emit(first_id, {static_cast<TokenId>(token_at(i))});
  }

  Ids received;
  std::jthread reader([&] { received = ReadIds(stream); });
  const auto [second_id, replay] = engine_->WaitForRequest();
  Ids expected;
  for (size_t i = 0; i <= replay.generated.size(); ++i) {
    expected.push_back(static_cast<TokenId>(token_at(i)));
  }
  engine_->Emit(second_id, {expected.back()}, FinishReason::kLength);
  reader.join();
  EXPECT_EQ(received, expected);
  EXPECT_OK(stream.Err());
}

TEST_F(RemoteBackendTest, ClosingEitherEndEndsOpenStreams) {
  TokenStream orphan = model_->Generate("a", {});
  const RequestId id = engine_->WaitForRequest().id;
  ASSERT_OK_AND_ASSIGN(model_, Connect(""));
  EXPECT_TRUE(engine_->WaitForCancel(id));
  EXPECT_THAT(ReadError(std::move(orphan)),
              FailsWith(Code::kUnavailable, "closed"));

  TokenStream stream = model_->Generate("a", {});
  engine_->WaitForRequest();
  router_->Shutdown();
  EXPECT_THAT(ReadError(std::move(stream)), FailsWith(Code::kUnavailable, ""));
}

TEST_F(RemoteBackendTest, CloseEndsBlockingCallsAndTheirWork) {
  const std::vector<std::function<absl::Status()>> calls = {
      [&] { return model_->Classify({"a"}, {}).status(); },
      [&] { return model_->BatchGenerate({"a"}, {}).status(); },
      [&] { return model_->InspectAttention("a", {}).status(); }};
  std::vector<std::pair<std::future<absl::Status>, RequestId>> open;
  for (const auto& call : calls) {
    auto status = std::async(std::launch::async, call);
    open.emplace_back(std::move(status), engine_->WaitForRequest().id);
  }
  EXPECT_OK(model_->Close());
  for (auto& [status, id] : open) {
    EXPECT_THAT(status.get(), FailsWith(Code::kUnavailable, "closed"));
    EXPECT_TRUE(engine_->WaitForCancel(id));
  }
}

TEST_F(RemoteBackendTest, OnlyCloseUnloadsAndOnlyWhatTheHandleStarted) {
  const LoadOptions admin = {.api_key = "admin"};
  EXPECT_OK(Connect("scripted", admin).value()->Close());
  EXPECT_EQ(host_.loads, 0);

  const LoadOptions sized = {.context_length = 9,
                             .threads = 2,
                             .parallel_slots = 3,
                             .api_key = "admin"};
  EXPECT_OK(Connect("", sized).value()->Close());
  EXPECT_THAT(host_.last_load(),
              ::testing::FieldsAre("scripted", "", "", 9, 3, 2));

  EXPECT_OK(Connect("folder", admin));
  EXPECT_EQ(host_.closes, 0);
  ASSERT_OK_AND_ASSIGN(const auto started, Connect("folder", admin));
  EXPECT_EQ(started->Info().name, "scripted");
  EXPECT_OK(started->Close());
  EXPECT_OK(started->Close());
  EXPECT_EQ(host_.closes, 1);
}

TEST_F(RemoteBackendTest, AHandleNeitherTrustsNorUnloadsItsModelsSuccessor) {
  ASSERT_OK_AND_ASSIGN(const auto stale,
                       Connect("folder", {.api_key = "admin"}));
  const auto successor = std::make_shared<S>();
  successor->engine_info.fingerprint = "another";
  ASSERT_OK(state_.models.Remove("scripted"));
  ASSERT_OK(state_.models.Add(MakeTextModel(successor).value()));

  const std::vector<std::function<absl::Status()>> calls = {
      [&] { return ReadError(stale->Generate("a", {})); },
      [&] { return ReadError(stale->Chat({{"user", "a"}}, {})); },
      [&] { return stale->BatchGenerate({"a"}, {}).status(); }};
  for (const auto& call : calls) {
    auto status = std::async(std::launch::async, call);
    successor->Emit(successor->WaitForRequest().id, {S::kA},
                    FinishReason::kLength);
    EXPECT_THAT(status.get(), FailsWith(Code::kFailedPrecondition, "replaced"));
  }
  EXPECT_OK(stale->Close());
  EXPECT_EQ(host_.closes, 0);
}

TEST_F(RemoteBackendTest, ANameThatCannotBeLoadedIsNotFound) {
  EXPECT_THAT(Connect("other"), FailsWith(Code::kNotFound, "\"scripted\""));
  EXPECT_THAT(Connect("other", {.threads = 1, .api_key = "user"}),
              FailsWith(Code::kNotFound, "administrator"));
  EXPECT_THAT(Connect("scripted", {.threads = 1, .api_key = "user"}),
              FailsWith(Code::kPermissionDenied, "administrator"));
  EXPECT_EQ(host_.loads, 0);

  host_.refusal = absl::FailedPreconditionError("a cluster");
  EXPECT_THAT(Connect("other", {.api_key = "admin"}),
              FailsWith(Code::kNotFound, "a cluster"));
  host_.refusal = absl::ResourceExhaustedError("too many");
  EXPECT_THAT(Connect("other", {.api_key = "admin"}),
              FailsWith(Code::kResourceExhausted, "too many"));
}

TEST_F(RemoteBackendTest, SlowLoadsHoldNoCloseUpAndStopWithTheServer) {
  const LoadOptions admin = {.api_key = "admin"};
  ASSERT_OK_AND_ASSIGN(const auto started, Connect("folder", admin));
  // Four run, and the last waits.
  std::vector<std::future<absl::Status>> slow(5);
  for (auto& load : slow) {
    load = std::async(std::launch::async,
                      [&] { return Connect("slow", admin).status(); });
  }
  EXPECT_TRUE(Eventually([&] { return host_.loads == 1 + 4; }));
  EXPECT_OK(started->Close());
  EXPECT_EQ(host_.closes, 1);

  router_->Shutdown();
  for (auto& load : slow) {
    EXPECT_THAT(load.get(), FailsWith(Code::kUnavailable, ""));
  }
  router_.reset();  // It would hang on a load that had not been stopped.
}

TEST_F(RemoteBackendTest, SaysWhyItCannotConnect) {
  EXPECT_THAT(Connect("", {}), FailsWith(Code::kUnauthenticated, "API key"));
  EXPECT_THAT(Connect("", {.api_key = "user\n"}),
              FailsWith(Code::kInvalidArgument, "line break"));
  EXPECT_THAT(Connect("\xFF"), FailsWith(Code::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(Connect("", {.tls = true}), FailsWith(Code::kUnavailable, "TLS"));
  const testing::TempFolder folder;
  EXPECT_THAT(Connect("", {.tls_ca_file = folder.path() / "absent.pem"}),
              FailsWith(Code::kNotFound, "absent.pem"));
  EXPECT_THAT(Connect("", {.tls_ca_file = folder.Write("ca.pem", "text")}),
              FailsWith(Code::kInvalidArgument, "ca.pem: the TLS certificate"));
  EXPECT_THAT(LoadModel("", {.backend = "remote"}),
              FailsWith(Code::kInvalidArgument, "address"));
  const std::string nobody = "unix:" + (folder.path() / "socket").string();
  EXPECT_THAT(LoadModel("", {.backend = "remote", .address = nobody}),
              FailsWith(Code::kUnavailable, "lockstep serve"));
}

TEST(RemoteTlsTest, TrustsOnlyTheGivenCertificate) {
  const auto [certificate, key] = testing::MakeLoopbackIdentity();
  FrontState state({}, {}, {certificate, key});
  ScriptedHost host;
  ASSERT_OK(state.models.Add(MakeTextModel(std::make_shared<S>()).value()));
  ASSERT_OK_AND_ASSIGN(const auto router,
                       RouterServer::Listen("127.0.0.1:0", state, host));
  const testing::TempFolder folder;
  LoadOptions options = {.backend = "remote", .address = router->address()};
  EXPECT_THAT(LoadModel("", options),
              FailsWith(Code::kUnavailable, "may need TLS"));
  options.tls = true;
  EXPECT_THAT(LoadModel("", options),
              FailsWith(Code::kUnavailable, "trusted certificate"));
  options.tls_ca_file =
      folder.Write("other.pem", testing::MakeLoopbackIdentity().certificate);
  EXPECT_THAT(LoadModel("", options),
              FailsWith(Code::kUnavailable, "trusted certificate"));
  options.tls_ca_file = folder.Write("ca.pem", "\xEF\xBB\xBF" + certificate);
  ASSERT_OK_AND_ASSIGN(const auto model, LoadModel("", options));
  EXPECT_EQ(model->Detokenize({S::kA, S::kB}, false).value(), "ab");
}

// The bytes of a grpc.health.v1.HealthCheckResponse for the whole server.
std::string CheckHealth(const std::string& address) {
  grpc::GenericStub stub(rpc::MakeChannel(address));
  grpc::ClientContext context;
  grpc::Slice bytes;
  const grpc::ByteBuffer request(&bytes, 1);
  grpc::ByteBuffer response;
  std::promise<grpc::Status> done;
  stub.UnaryCall(
      &context, "/grpc.health.v1.Health/Check", {}, &request, &response,
      [&](grpc::Status status) { done.set_value(std::move(status)); });
  EXPECT_TRUE(done.get_future().get().ok());
  EXPECT_TRUE(response.DumpToSingleSlice(&bytes).ok());
  return {bytes.begin(), bytes.end()};
}

TEST(RouterServerTest, HealthRemembersAReplicaLostWhileTheTokenizerLoads) {
  constexpr const char* kServing = "\x08\x01";
  constexpr const char* kNotServing = "\x08\x02";
  FrontState state({}, Access({"a key, which health does not need"}, {}));
  ScriptedHost host;
  ASSERT_OK_AND_ASSIGN(const auto router,
                       RouterServer::Listen("127.0.0.1:0", state, host));
  state.models.SetLive("scripted", true);
  EXPECT_EQ(CheckHealth(router->address()), kNotServing);
  state.models.SetLive("scripted", false);
  ASSERT_OK(state.models.Add(MakeTextModel(std::make_shared<S>()).value()));
  EXPECT_EQ(CheckHealth(router->address()), kNotServing);
  state.models.SetLive("scripted", true);
  EXPECT_EQ(CheckHealth(router->address()), kServing);
}

}  // namespace
}  // namespace lockstep
