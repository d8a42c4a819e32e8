#include "services/router/served_models.h"

#include "core/status_macros.h"

namespace lockstep {

void ServedModels::Set(std::shared_ptr<TextModel> model) {
  const std::lock_guard lock(mutex_);
  // The old model is destroyed with the argument, after the lock is released.
  model_.swap(model);
}

absl::StatusOr<std::shared_ptr<TextModel>> ServedModels::Find(
    const std::string& name) const {
  const std::lock_guard lock(mutex_);
  if (model_ == nullptr) {
    return absl::UnavailableError(
        "the model is still loading; try again shortly");
  }
  if (!name.empty() && name != model_->Info().name) {
    return Error(absl::StatusCode::kNotFound,
                 R"(model "%.200s" is not served here; name "%s", or none)",
                 name, model_->Info().name);
  }
  return model_;
}

}  // namespace lockstep
