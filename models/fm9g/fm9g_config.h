#ifndef LOCKSTEP_MODELS_FM9G_FM9G_CONFIG_H_
#define LOCKSTEP_MODELS_FM9G_FM9G_CONFIG_H_

#include "absl/status/status.h"
#include "models/text_config.h"

namespace lockstep::models::fm9g {

// Reads `scale_emb`, `scale_depth` and `dim_model_base` into a config that has
// its sizes. One that is absent scales nothing.
absl::Status ReadMupScales(const ConfigReader& json, TextConfig& config);

}  // namespace lockstep::models::fm9g

#endif  // LOCKSTEP_MODELS_FM9G_FM9G_CONFIG_H_
