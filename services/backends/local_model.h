#ifndef LOCKSTEP_SERVICES_BACKENDS_LOCAL_MODEL_H_
#define LOCKSTEP_SERVICES_BACKENDS_LOCAL_MODEL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/text_model.h"
#include "worker/engine_options.h"

namespace lockstep {

// Loads a folder or a Hugging Face id into this process. It fills in the
// `model_name` and `model_folder` of `options`.
absl::StatusOr<std::unique_ptr<TextModel>> LoadLocalModel(
    const std::string& model, EngineOptions options);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_LOCAL_MODEL_H_
