#ifndef LOCKSTEP_MODELS_LAYERS_EMBEDDING_H_
#define LOCKSTEP_MODELS_LAYERS_EMBEDDING_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "models/layers/linear.h"

namespace lockstep::layers {

// A table of vectors, sharded by id. It is stored as a linear module whose
// outputs are the ids, so it also serves as a tied output head.
class Embedding {
 public:
  Embedding(const std::string& module, int64_t ids, int64_t width,
            BuildContext& context)
      : table_({.module = module,
                .inputs = width,
                .outputs = ids,
                .precision = Precision::kAtLeast8Bits},
               context.placement.max_logit_rows, context) {}

  absl::Status Forward(const Step& step, const ops::ConstView& ids,
                       const ops::View& out) const;

  const GatheredLinear& AsLinear() const { return table_; }

 private:
  GatheredLinear table_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_EMBEDDING_H_
