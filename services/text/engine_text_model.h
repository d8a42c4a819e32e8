#ifndef LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
#define LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "core/text_model.h"

namespace lockstep {

// The TextModel over an engine, local or remote. It loads the engine's
// tokenizer, chat template and generation config; errors name the file.
absl::StatusOr<std::unique_ptr<TextModel>> MakeTextModel(
    std::shared_ptr<Engine> engine);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
