#ifndef LOCKSTEP_MODELS_PARAMETER_SET_H_
#define LOCKSTEP_MODELS_PARAMETER_SET_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "models/checkpoint/weight_source.h"
#include "models/parameter.h"
#include "models/quantization.h"
#include "ops/device.h"
#include "ops/vendor/gemm_chooser.h"

namespace lockstep {

// The weights of one rank. Layers declare them as they are constructed, which
// reads and allocates nothing. So a checkpoint is checked, and its memory
// known, before any of it is loaded.
//
// The views that the declarations return live as long as the set, and are
// filled in by Load().
class ParameterSet {
 public:
  // Some `inputs` of the slices, one after the other, packed for ops::Gemm. It
  // will multiply at most `max_rows` rows at once.
  const ops::ConstView& Matrix(std::vector<WeightSlice> slices,
                               int64_t stored_inputs, ops::Range inputs,
                               int64_t max_rows, Quantization quantization);
  // `count` such matrices of one size, for ops::ExpertGemm. Each starts a
  // panel.
  const ops::ConstView& MatrixStack(int64_t count, StackLayout layout,
                                    int64_t stored_inputs, ops::Range inputs,
                                    Quantization quantization);
  // The slices, one after the other, as f32. Each value passes through `map`,
  // if there is one.
  const ops::ConstView& Vector(std::vector<WeightSlice> slices,
                               std::function<float(float)> map = nullptr);
  // Values that the model computes from its config.
  template <typename T>
  const ops::ConstView& Constant(const std::vector<T>& values) {
    return AddConstant(ops::DTypeOf<T>(), std::as_bytes(std::span(values)));
  }

  // The i32 constant 0, 1, 2 and so on, for an operator's map that moves
  // nothing.
  const ops::ConstView& Ordinals(int64_t count);

  bool has_stacks() const;

  // Finds each declared tensor in `source`, which must outlive Load().
  absl::Status Bind(const WeightSource& source, ops::DeviceType device);

  // These three are known after Bind().
  int64_t bytes() const { return bytes_; }
  bool has_weights_narrower_than_f32() const;
  // Those of matrices that are not quantized: no vendor reads our formats.
  std::vector<ops::GemmChooser::Use> Products() const;

  // Reads only the declared slices, on `threads` threads.
  absl::Status Load(ops::Device& device, int threads);

 private:
  const ops::ConstView& AddConstant(ops::DType dtype,
                                    std::span<const std::byte> bytes);
  static absl::Status BindOne(const WeightSource& source,
                              ops::DeviceType device, Parameter& parameter);
  // The stack has its offset.
  static absl::Status BindStack(const WeightSource& source,
                                ops::DeviceType device, Parameter& stack);

  std::deque<Parameter> parameters_;
  int64_t bytes_ = 0;
  ops::Buffer memory_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_PARAMETER_SET_H_
