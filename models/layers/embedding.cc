#include "models/layers/embedding.h"

#include "core/status_macros.h"
#include "ops/base/embedding.h"

namespace lockstep::layers {

absl::Status Embedding::Forward(const Step& step, const ops::ConstView& ids,
                                const ops::View& out) const {
  RETURN_IF_ERROR(ops::Embedding::Call(
      step.handle, {}, ids, table_.own_weights(), {table_.own_outputs()}, out));
  return step.communicator->GatherRows(step.handle, table_.partition(), ids,
                                       out);
}

}  // namespace lockstep::layers
