#ifndef LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
#define LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "core/text_model.h"
#include "services/text/text_support.h"

namespace lockstep {

// A TextModel that holds its tokenizer and chat template in this process.
class EngineTextModel : public TextModel {
 public:
  virtual TextSupport Support() const = 0;
};

// The TextModel over an engine, local or remote. It loads the engine's
// tokenizer, chat template and generation config; errors name the file.
absl::StatusOr<std::unique_ptr<EngineTextModel>> MakeTextModel(
    std::shared_ptr<Engine> engine);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
