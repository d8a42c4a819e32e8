#include "services/backends/local_model.h"

#include <utility>

#include "core/status_macros.h"
#include "models/hub/hub.h"
#include "services/text/engine_text_model.h"
#include "worker/local_engine.h"

namespace lockstep {

absl::StatusOr<std::unique_ptr<TextModel>> LoadLocalModel(
    const std::string& model, EngineOptions options) {
  const ModelFiles files =
      options.random_weights ? ModelFiles::kWithoutWeights : ModelFiles::kAll;
  ASSIGN_OR_RETURN(ModelLocation location, LocateModel(model, files));
  options.model_name = std::move(location.name);
  options.model_folder = std::move(location.folder);
  ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, LoadLocalEngine(options));
  return MakeTextModel(std::move(engine));
}

}  // namespace lockstep
