#ifndef LOCKSTEP_OPS_PYTHON_DLPACK_H_
#define LOCKSTEP_OPS_PYTHON_DLPACK_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/python/errors.h"
#include "ops/python/shared_tensor.h"

// Tensors to and from other libraries, without a copy.
namespace lockstep::ops::python {

// The memory of `object`, which errors call `name`. On a GPU, its producer
// makes `stream` wait for it. `as` reads its elements as another type of their
// size.
SharedTensor ImportTensor(nb::handle object, std::string_view name,
                          uintptr_t stream = 0, std::optional<DType> as = {});

// An object with __dlpack__() and __dlpack_device__() for `self`, a Tensor.
nb::object ExportTensor(nb::handle self);

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_DLPACK_H_
