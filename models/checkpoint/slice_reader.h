#ifndef LOCKSTEP_MODELS_CHECKPOINT_SLICE_READER_H_
#define LOCKSTEP_MODELS_CHECKPOINT_SLICE_READER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "models/checkpoint/weight_source.h"
#include "ops/tensor_view.h"

namespace lockstep {

struct MatrixIndex {
  int64_t output = 0;
  int64_t input = 0;
};

// Reads part of a stored matrix into host memory, converting its type and
// orientation where they differ from what is wanted. Thread-compatible.
class SliceReader {
 public:
  // Fills the dense `out` with the part of `tensor` that starts at `first`.
  // `tensor` is [outputs, `stored_inputs`]. `out` is [some outputs, some
  // inputs], and has its type or is f32.
  absl::Status Read(const StoredTensor& tensor, int64_t stored_inputs,
                    MatrixIndex first, const ops::View& out);

  // The same for a `tensor` of [inputs, `stored_outputs`].
  absl::Status ReadTransposed(const StoredTensor& tensor,
                              int64_t stored_outputs, MatrixIndex first,
                              const ops::View& out);

 private:
  std::vector<std::byte> scratch_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_SLICE_READER_H_
