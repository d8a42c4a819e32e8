#ifndef LOCKSTEP_TESTS_WORKER_RPC_REMOTE_FIXTURE_H_
#define LOCKSTEP_TESTS_WORKER_RPC_REMOTE_FIXTURE_H_

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "protos/rpc/endpoint.h"
#include "tests/worker/rpc/connect_to_worker.h"
#include "tests/worker/rpc/played_engine.h"
#include "worker/rpc/remote_engine.h"
#include "worker/rpc/worker_service.h"

// A RemoteEngine against a real WorkerService, with the test as the engine.
namespace lockstep::testing {

using Job = PlayedEngine::Job;

inline constexpr int kMessageLimit = 4 << 20;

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
    return ConnectToWorker(server->address(),
                           std::chrono::steady_clock::now() + kHangGuard,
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

class RemoteTest : public ::testing::Test {
 protected:
  PlayedEngine engine_;
  std::unique_ptr<Worker> worker_ = std::make_unique<Worker>(engine_);
  std::unique_ptr<RemoteEngine> remote_ = worker_->Connect();
  Client client_{*remote_};
};

// Each of these runs on the session stream, and on the bulk stream.
class EitherStreamTest : public RemoteTest,
                         public ::testing::WithParamInterface<bool> {
 protected:
  static EngineRequest Request(std::vector<TokenId> prompt = {}) {
    return {.prompt = std::move(prompt), .want_logits = GetParam()};
  }
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_WORKER_RPC_REMOTE_FIXTURE_H_
