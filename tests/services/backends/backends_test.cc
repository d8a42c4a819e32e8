#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/registry.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "ops/device.h"
#include "protos/rpc/endpoint.h"
#include "services/backends/gpu_files.h"
#include "services/router/router_server.h"
#include "tests/support/scripted_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using Code = absl::StatusCode;
using Ids = std::vector<TokenId>;
using S = testing::ScriptedEngine;
using testing::FailsWith;

Ids ReadIds(TokenStream& stream) {
  Ids ids;
  for (const Token& token : stream) ids.push_back(token.id);
  return ids;
}

class FailingBackend final : public Backend {
 public:
  FailingBackend(std::string name, bool available)
      : name_(std::move(name)), available_(available) {}

  std::string Name() const override { return name_; }
  bool Available() const override { return available_; }
  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& /*options*/) const override {
    return absl::DataLossError(path);
  }

 private:
  std::string name_;
  bool available_;
};

TEST(RegistryTest, PrefersCudaThenCpuThenTheRestByNameAndNeverFallsBack) {
  BackendRegistry registry;
  EXPECT_THAT(registry.LoadModel("m", {}),
              FailsWith(Code::kFailedPrecondition, "no backend"));
  const auto default_after = [&](const char* name, bool available) {
    registry.Register(std::make_shared<FailingBackend>(name, available));
    return registry.Default().value()->Name();
  };
  EXPECT_EQ(default_after("zed", true), "zed");
  EXPECT_EQ(default_after("abe", true), "abe");
  EXPECT_EQ(default_after("cpu", true), "cpu");
  EXPECT_EQ(default_after("cuda", true), "cuda");
  EXPECT_EQ(default_after("cuda", false), "cpu");
  EXPECT_THAT(registry.List(), ElementsAre("abe", "cpu", "cuda", "zed"));

  EXPECT_THAT(registry.LoadModel("m", {}),
              FailsWith(Code::kDataLoss, "backend \"cpu\": m"));
  EXPECT_THAT(
      registry.LoadModel("m", {.backend = "cuda"}),
      FailsWith(Code::kFailedPrecondition, "\"cuda\" is not available"));
  EXPECT_THAT(registry.LoadModel("m", {.backend = "tpu"}),
              FailsWith(Code::kNotFound, "[abe, cpu, cuda, zed]"));
}

constexpr const char* kModel =
    LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/llama_biased";

TEST(LocalBackendTest, HonoursTheContextLength) {
  ASSERT_OK_AND_ASSIGN(
      const auto model,
      LoadModel(kModel,
                {.backend = "cpu", .context_length = 32, .threads = 1}));
  EXPECT_EQ(model->Info().name, "llama_biased");
  EXPECT_EQ(model->Info().device, "cpu");
  TokenStream stream = model->Generate(Ids(30, 5), {.max_tokens = 100});
  EXPECT_EQ(ReadIds(stream).size(), 2);
  EXPECT_OK(stream.Err());

  EXPECT_THAT(LoadModel(kModel, {.address = "127.0.0.1:1"}),
              FailsWith(Code::kInvalidArgument, "address"));
}

// A build with CUDA has a simulated GPU here.
TEST(LocalBackendTest, TheDefaultIsAGpuIfThereIsOneAndAgreesWithTheCpu) {
  ASSERT_OK_AND_ASSIGN(const auto chosen, LoadModel(kModel, {}));
  EXPECT_EQ(chosen->Info().device,
            ops::FindDevice("cuda").ok() ? "cuda" : "cpu");
  ASSERT_OK_AND_ASSIGN(const auto cpu, LoadModel(kModel, {.backend = "cpu"}));
  const auto answer = [](TextModel& model) {
    TokenStream stream =
        model.Generate(Ids{5, 6, 7}, {.max_tokens = 4, .temperature = 0});
    return ReadIds(stream);
  };
  const Ids expected = answer(*cpu);
  EXPECT_EQ(expected.size(), 4);
  EXPECT_EQ(answer(*chosen), expected);
}

TEST(GpuFilesTest, CountsNumberedFilesThatAreNotHidden) {
  const testing::TempFolder dev;
  EXPECT_FALSE(HasGpuFiles(dev.path() / "missing", nullptr));
  dev.Write("nvidiactl", "");
  dev.Write("nvidia-uvm", "");
  EXPECT_FALSE(HasGpuFiles(dev.path(), nullptr));
  dev.Write("nvidia3", "");
  dev.Write("nvidia5", "");
  EXPECT_TRUE(HasGpuFiles(dev.path(), nullptr));
  for (const char* const visible : {"0", "1,7", "GPU-8932f937"}) {
    EXPECT_TRUE(HasGpuFiles(dev.path(), visible)) << visible;
  }
  for (const char* const visible : {"", "-1", "2,0", "none"}) {
    EXPECT_FALSE(HasGpuFiles(dev.path(), visible)) << visible;
  }
}

// The remote backend against a real router, over a scripted engine.
class RemoteBackendTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(router_, RouterServer::Listen("127.0.0.1:0"));
    EXPECT_THAT(Connect(""), FailsWith(Code::kUnavailable, "still loading"));
    ASSERT_OK(router_->Serve(engine_).status());
    ASSERT_OK_AND_ASSIGN(model_, Connect("scripted"));
  }

  absl::StatusOr<std::unique_ptr<TextModel>> Connect(const std::string& name) {
    return LoadModel(name,
                     {.backend = "remote", .address = router_->address()});
  }

  std::shared_ptr<S> engine_ = std::make_shared<S>();
  std::unique_ptr<RouterServer> router_;
  std::unique_ptr<TextModel> model_;
};

TEST_F(RemoteBackendTest, CarriesEveryFieldBothWays) {
  EXPECT_THAT(model_->Info(), FieldsAre("scripted", "llama", 12, 3, 20, 16,
                                        false, "cpu", 5, "print"));
  TokenStream stream = model_->Chat({{"user", "é"}}, {.max_tokens = 9,
                                                      .temperature = 0.5,
                                                      .top_k = 3,
                                                      .top_p = 0.25,
                                                      .seed = ~uint64_t{0},
                                                      .stop_tokens = {11}});
  const auto [id, request] = engine_->WaitForRequest();
  EXPECT_EQ(request.prompt,
            (Ids{S::kBos, S::kLead, S::kTrail, S::kEndOfTurn, S::kC}));
  EXPECT_EQ(request.max_tokens, 9);
  EXPECT_THAT(request.sampling, FieldsAre(0.5, 3, 0.25, ~uint64_t{0}));
  EXPECT_THAT(request.stop_tokens, ::testing::Contains(11));

  engine_->Emit(id, {S::kB});
  EXPECT_EQ(*stream.begin(), (Token{S::kB, "b"}));
  engine_->Emit(id, {11}, FinishReason::kStop);
  EXPECT_EQ(ReadIds(stream), (Ids{S::kB, 11}));
  const auto positive = ::testing::Gt(std::chrono::nanoseconds(0));
  EXPECT_THAT(
      stream.outcome(),
      FieldsAre(absl::OkStatus(), FinishReason::kStop, ~uint64_t{0}, "print",
                FieldsAre(5, 1, 2, positive, positive, positive,
                          ::testing::Gt(0), ::testing::Gt(0))));
}

TEST_F(RemoteBackendTest, AnErrorKeepsItsCodeAndTheTokensBeforeIt) {
  TokenStream stream = model_->Generate(Ids{3}, {});
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, Ids(100, S::kA));
  engine_->Fail(id, absl::ResourceExhaustedError(std::string(20'000, '%')));
  EXPECT_EQ(ReadIds(stream), Ids(100, S::kA));
  EXPECT_THAT(stream.Err(), FailsWith(Code::kResourceExhausted, "%%%..."));

  TokenStream not_text = model_->Generate("\xFF", {});
  ReadIds(not_text);
  EXPECT_THAT(not_text.Err(), FailsWith(Code::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(Connect("other"), FailsWith(Code::kNotFound, "\"scripted\""));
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
  ReadIds(orphan);
  EXPECT_THAT(orphan.Err(), FailsWith(Code::kUnavailable, "closed"));

  TokenStream stream = model_->Generate("a", {});
  engine_->WaitForRequest();
  router_->Shutdown();
  EXPECT_EQ(engine_.use_count(), 1);
  ReadIds(stream);
  EXPECT_THAT(stream.Err(), FailsWith(Code::kUnavailable, ""));
}

TEST_F(RemoteBackendTest, ASecondRouterIsToldWhyItCannotListen) {
  EXPECT_THAT(RouterServer::Listen(router_->address()),
              FailsWith(Code::kUnavailable, "already in use"));
  for (const char* address : {"127.0.0.1", "127.0.0.1:65536", "50051", ""}) {
    EXPECT_THAT(RouterServer::Listen(address),
                FailsWith(Code::kInvalidArgument, "HOST:PORT"));
  }
}

TEST(RouterServerTest, RefusesStreamsPastItsLimitUntilOneEnds) {
  const auto engine = std::make_shared<S>();
  ASSERT_OK_AND_ASSIGN(
      const auto router,
      RouterServer::Listen("127.0.0.1:0", /*max_open_streams=*/1));
  ASSERT_OK(router->Serve(engine).status());
  ASSERT_OK_AND_ASSIGN(
      const auto model,
      LoadModel("", {.backend = "remote", .address = router->address()}));
  const auto error_of_empty_chat = [&] {
    TokenStream stream = model->Chat({}, {});
    ReadIds(stream);
    return stream.Err();
  };
  TokenStream open = model->Generate("a", {});
  engine->WaitForRequest();
  EXPECT_THAT(error_of_empty_chat(),
              FailsWith(Code::kResourceExhausted, "1 open streams"));

  open.Cancel();
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (absl::IsResourceExhausted(error_of_empty_chat())) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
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

TEST(RouterServerTest, RemembersAReplicaLostWhileTheTokenizerLoads) {
  constexpr const char* kServing = "\x08\x01";
  constexpr const char* kNotServing = "\x08\x02";
  ASSERT_OK_AND_ASSIGN(const auto router, RouterServer::Listen("127.0.0.1:0"));
  router->SetServing(true);
  EXPECT_EQ(CheckHealth(router->address()), kNotServing);
  router->SetServing(false);
  ASSERT_OK(router->Serve(std::make_shared<S>()).status());
  EXPECT_EQ(CheckHealth(router->address()), kNotServing);
  router->SetServing(true);
  EXPECT_EQ(CheckHealth(router->address()), kServing);
}

}  // namespace
}  // namespace lockstep
