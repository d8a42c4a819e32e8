#ifndef LOCKSTEP_SERVICES_FRONT_SERVED_MODELS_H_
#define LOCKSTEP_SERVICES_FRONT_SERVED_MODELS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/text/engine_text_model.h"

namespace lockstep {

// The models that a router serves, by name. The one that has been there longest
// is the default. Thread-safe.
class ServedModels {
 public:
  struct Entry {
    std::string name;
    std::shared_ptr<EngineTextModel> model;
    std::chrono::system_clock::time_point added;
    bool is_default = false;
  };

  // Ends the time of loading. The name is that of `model->Info()`.
  // AlreadyExists if it is taken.
  absl::Status Add(std::shared_ptr<EngineTextModel> model);
  // Calls that have the model keep it, so the caller should close it.
  absl::StatusOr<std::shared_ptr<EngineTextModel>> Remove(
      const std::string& name);
  // Puts `model` in the place of `name`, with no gap between the two. Its own
  // name may differ, but must not be another model's.
  void Replace(const std::string& name, std::shared_ptr<EngineTextModel> model);

  // An empty name means the default model. These two are Unavailable until the
  // first Add().
  absl::StatusOr<std::shared_ptr<EngineTextModel>> Find(
      const std::string& name) const;
  // Sorted by name.
  absl::StatusOr<std::vector<Entry>> List() const;

  // Says whether any of a model's replicas is live. It may come before Add(),
  // and a model counts as live until told otherwise.
  void SetLive(const std::string& name, bool live);
  // Makes ready() false for good.
  void StopBeingReady();
  // Whether some model can answer.
  bool ready() const;
  // Calls `watcher` with ready(), now and whenever that may have changed, one
  // call at a time. It replaces any earlier watcher, and must not call this
  // object.
  void WatchReadiness(std::function<void(bool)> watcher);

 private:
  // These need the lock.
  absl::StatusOr<std::vector<Entry>::const_iterator> Locate(
      const std::string& name) const;
  bool IsReady() const;
  void Announce() const;

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // Oldest first.
  std::vector<std::string> down_;
  bool loading_ = true;
  bool stopping_ = false;
  std::function<void(bool)> watcher_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_SERVED_MODELS_H_
