#ifndef LOCKSTEP_TESTS_SUPPORT_ENGINE_CLIENT_H_
#define LOCKSTEP_TESTS_SUPPORT_ENGINE_CLIENT_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/engine.h"

namespace lockstep::testing {

// A session whose outputs can be waited for.
class EngineClient {
 public:
  explicit EngineClient(Engine& engine)
      : session_(engine.OpenSession([this](std::vector<EngineOutput> outputs) {
          Receive(std::move(outputs));
        })) {}

  RequestId Submit(EngineRequest request) {
    session_->Submit(++last_id_, std::move(request));
    return last_id_;
  }

  void Cancel(RequestId id) { session_->Cancel(id); }

  void AwaitFirstOutput(RequestId id) {
    std::unique_lock lock(mutex_);
    started_or_ended_.wait(lock, [&] { return !outputs_[id].empty(); });
  }

  // All outputs of the request, once it has ended.
  std::vector<EngineOutput> Finish(RequestId id) {
    std::unique_lock lock(mutex_);
    const std::vector<EngineOutput>& outputs = outputs_[id];
    started_or_ended_.wait(lock, [&] {
      return !outputs.empty() && outputs.back().ends_request();
    });
    return outputs;
  }

  std::vector<EngineOutput> Run(EngineRequest request) {
    return Finish(Submit(std::move(request)));
  }

 private:
  void Receive(std::vector<EngineOutput> outputs) {
    const std::scoped_lock lock(mutex_);
    for (EngineOutput& output : outputs) {
      std::vector<EngineOutput>& received = outputs_[output.id];
      if (received.empty() || output.ends_request())
        started_or_ended_.notify_all();
      received.push_back(std::move(output));
    }
  }

  std::mutex mutex_;
  std::condition_variable started_or_ended_;
  std::map<RequestId, std::vector<EngineOutput>> outputs_;
  RequestId last_id_ = 0;
  std::unique_ptr<EngineSession> session_;  // Last, so that it ends first.
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SUPPORT_ENGINE_CLIENT_H_
