#ifndef LOCKSTEP_MODELS_LAYERS_LINEAR_H_
#define LOCKSTEP_MODELS_LAYERS_LINEAR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "models/layers/step.h"
#include "ops/partition.h"

namespace lockstep::layers {

// How far --quantize may round a module's weights.
enum class Precision : uint8_t {
  kAny,
  kAtLeast8Bits,  // For errors that no later layer averages out.
  kAsStored,      // For a small module that steers larger ones, say.
};

// How a linear module is stored: its weight is "<module>.weight", and its bias
// "<module>.bias".
struct LinearSpec {
  std::string module;
  int64_t inputs = 0;
  int64_t outputs = 0;
  bool has_bias = false;
  bool transposed = false;
  // For a weight that is named or shaped otherwise; see WeightSlice.
  std::string weight_suffix = ".weight";
  std::vector<int64_t> stored_shape;
  Precision precision = Precision::kAny;
};

// Cuts `outputs` among the ranks in whole panels.
ops::Partition ShardOutputs(int64_t outputs, const Placement& placement);

// Some outputs of one or more modules with the same input, as one product.
class Linear {
 public:
  struct Part {
    LinearSpec spec;
    ops::Range outputs;
  };

  // Forward() takes at most `max_rows` rows.
  Linear(const std::vector<Part>& parts, int64_t max_rows,
         BuildContext& context)
      : Linear(parts, {0, parts.front().spec.inputs}, max_rows, context) {}

  // Sums over some `inputs` only. The bias goes with the first input, so the
  // results of ranges that cover all inputs add up to the whole.
  Linear(const std::vector<Part>& parts, ops::Range inputs, int64_t max_rows,
         BuildContext& context);

  // `out` gets the parts side by side.
  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

  const ops::ConstView& weights() const { return *weights_; }

 private:
  const ops::GemmChooser* gemm_;
  const ops::ConstView* weights_ = nullptr;
  const ops::ConstView* bias_ = nullptr;  // Null if there is none.
};

// A whole module. Each rank computes its share of the outputs from the whole
// input, and gathers the rest, so no sum crosses a rank.
class GatheredLinear {
 public:
  GatheredLinear(const LinearSpec& spec, int64_t max_rows,
                 BuildContext& context);

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

  const ops::Partition& partition() const { return partition_; }
  ops::Range own_outputs() const { return own_outputs_; }
  const ops::ConstView& own_weights() const { return own_.weights(); }

 private:
  ops::Partition partition_;
  ops::Range own_outputs_;
  Linear own_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_LINEAR_H_
