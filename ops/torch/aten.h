#ifndef LOCKSTEP_OPS_TORCH_ATEN_H_
#define LOCKSTEP_OPS_TORCH_ATEN_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "ops/operator.h"

// PyTorch's logging macros have the same name as ours.
#pragma push_macro("CHECK")
#undef CHECK
#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>
#undef CHECK
#pragma pop_macro("CHECK")

// What the operators of slot 8 share. They run on the CPU, on ATen's own
// threads, and make no promise about bits.
namespace lockstep::ops::aten {

// A tensor on the memory of `view`, or an undefined one if that is absent.
at::Tensor Wrap(const ConstView& view);

// Runs `calls`, and gives what they throw as an error of the operator `name`.
absl::Status Run(std::string_view name, absl::FunctionRef<void()> calls);

// Unimplemented if `view` is quantized, which ATen cannot read.
absl::Status RequireFloats(std::string_view name, const ConstView& view);

}  // namespace lockstep::ops::aten

#endif  // LOCKSTEP_OPS_TORCH_ATEN_H_
