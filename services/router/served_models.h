#ifndef LOCKSTEP_SERVICES_ROUTER_SERVED_MODELS_H_
#define LOCKSTEP_SERVICES_ROUTER_SERVED_MODELS_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "core/text_model.h"

namespace lockstep {

// What a router serves: nothing at first, then one model. Thread-safe.
class ServedModels {
 public:
  // Null stops serving.
  void Set(std::shared_ptr<TextModel> model);

  // An empty name means the default model. Unavailable while there is none,
  // NotFound for another name.
  absl::StatusOr<std::shared_ptr<TextModel>> Find(
      const std::string& name) const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<TextModel> model_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_SERVED_MODELS_H_
