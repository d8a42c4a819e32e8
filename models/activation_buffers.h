#ifndef LOCKSTEP_MODELS_ACTIVATION_BUFFERS_H_
#define LOCKSTEP_MODELS_ACTIVATION_BUFFERS_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "ops/device.h"

namespace lockstep {

// Device memory for a matrix whose size changes from step to step.
class ActivationBuffer {
 public:
  // No larger than what was declared. The contents are not kept across shapes.
  ops::View Matrix(int64_t rows, int64_t columns) const;
  // The same without gaps between rows, as an all-reduce needs.
  ops::View DenseMatrix(int64_t rows, int64_t columns) const;
  // The same memory as a dense i32 tensor.
  ops::View Integers(std::initializer_list<int64_t> shape) const;

 private:
  friend class ActivationBuffers;

  int64_t elements_ = 0;
  ops::Tensor memory_;
};

// The intermediate results of a step. Layers that declare the same name share
// one buffer, and all are allocated once, before the first step.
class ActivationBuffers {
 public:
  // The buffer lives as long as this set, and is usable after Allocate().
  const ActivationBuffer& Declare(const std::string& name, int64_t max_rows,
                                  int64_t max_columns);

  int64_t bytes() const;
  int64_t largest_bytes() const;
  absl::Status Allocate(ops::Device& device);

 private:
  std::map<std::string, ActivationBuffer> buffers_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_ACTIVATION_BUFFERS_H_
