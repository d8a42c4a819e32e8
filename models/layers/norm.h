#ifndef LOCKSTEP_MODELS_LAYERS_NORM_H_
#define LOCKSTEP_MODELS_LAYERS_NORM_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "models/layers/step.h"
#include "models/text_config.h"
#include "ops/base/norm.h"

namespace lockstep::layers {

// The residual stream. The last block's output is added by the norm that
// follows it, in the same pass.
struct Hidden {
  ops::View residual;
  ops::View block_output;
  bool has_block_output = false;
  ops::View normed;  // The next block's input.
  // Nothing reads what this layer gives, so it need only fill its cache.
  bool is_unread = false;
};

// The model's kind of norm over `width` values. Every rank holds all of it.
class Norm {
 public:
  Norm(const TextConfig& config, const std::string& module, int64_t width,
       BuildContext& context);

  ops::NormParams Params() const;

  // Brings the residual up to date, and fills `hidden.normed`.
  absl::Status Forward(const Step& step, const Hidden& hidden) const;

 private:
  ops::NormKind kind_;
  float epsilon_;
  const ops::ConstView* weight_;
  const ops::ConstView* bias_ = nullptr;  // Only a layer norm has one.
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_NORM_H_
