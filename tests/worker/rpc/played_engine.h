#ifndef LOCKSTEP_TESTS_WORKER_RPC_PLAYED_ENGINE_H_
#define LOCKSTEP_TESTS_WORKER_RPC_PLAYED_ENGINE_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/engine.h"
#include "core/logging.h"
#include "worker/rpc/mailbox.h"

namespace lockstep::testing {

inline constexpr std::chrono::seconds kHangGuard{60};

// Gives the items of a mailbox one at a time.
template <typename T>
class Inbox {
 public:
  void Push(T item) { mailbox_.Push(std::move(item)); }

  bool empty() {
    return next_ == taken_.size() && !mailbox_.Await(std::chrono::seconds(0));
  }

  T Next() {
    if (next_ == taken_.size()) {
      CHECK(mailbox_.Await(kHangGuard));
      taken_ = mailbox_.TakeAll();
      next_ = 0;
    }
    return std::move(taken_[next_++]);
  }

 private:
  Mailbox<T> mailbox_;
  std::vector<T> taken_;
  size_t next_ = 0;
};

// An engine whose part the test plays. Unlike ScriptedEngine it has any number
// of sessions, shows which requests came together, and emits whole outputs.
class PlayedEngine final : public Engine {
 private:
  struct Line {
    std::mutex mutex;
    OutputCallback on_outputs;  // Empty once the session is gone.
  };

 public:
  // A request, and the way back to its session.
  struct Job {
    // `output` as this request's next.
    EngineOutput Stamp(EngineOutput output) {
      output.id = id;
      output.position = position++;
      return output;
    }

    // False if the session is gone.
    bool Deliver(std::vector<EngineOutput> step) const {
      const std::lock_guard lock(line->mutex);
      if (!line->on_outputs) return false;
      line->on_outputs(std::move(step));
      return true;
    }

    bool Emit(EngineOutput output) {
      return Deliver({Stamp(std::move(output))});
    }

    RequestId id;
    EngineRequest request;
    int position;
    std::shared_ptr<Line> line;
  };

  const EngineInfo& info() const override { return engine_info; }
  EngineLoad load() const override { return {1, waiting, 3, 4, 5, 6, 7, 8}; }
  absl::StatusOr<TextAssets> ReadTextAssets() const override { return assets; }
  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    return std::make_unique<Session>(*this, std::move(on_outputs));
  }

  // A request that came alone.
  Job NextJob() {
    std::vector<Job> batch = batches.Next();
    CHECK(batch.size() == 1);
    return std::move(batch.front());
  }

  EngineInfo engine_info = {"name", "llama",      "cpu", "print", 12, 3,
                            20,     16,           5,     {7},     8,  2,
                            64,     std::nullopt, 1,     4,       32};
  TextAssets assets;
  std::atomic<int> waiting = 2;
  Inbox<std::vector<Job>> batches;
  Inbox<RequestId> cancels;
  // While a test holds it, a submission shows in `batches` and then blocks.
  std::mutex gate;

 private:
  class Session final : public EngineSession {
   public:
    Session(PlayedEngine& engine, OutputCallback on_outputs) : engine_(engine) {
      line_->on_outputs = std::move(on_outputs);
    }

    ~Session() override {
      const std::lock_guard lock(line_->mutex);
      line_->on_outputs = nullptr;
    }

    void SubmitAll(RequestBatch requests) override {
      std::vector<Job> batch;
      for (auto& [id, request] : requests) {
        const auto length =
            static_cast<int>(request.prompt.size() + request.generated.size());
        batch.push_back({id, std::move(request), length, line_});
      }
      engine_.batches.Push(std::move(batch));
      const std::lock_guard pass(engine_.gate);
    }

    void Cancel(RequestId id) override { engine_.cancels.Push(id); }

   private:
    PlayedEngine& engine_;
    const std::shared_ptr<Line> line_ = std::make_shared<Line>();
  };
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_WORKER_RPC_PLAYED_ENGINE_H_
