#ifndef LOCKSTEP_OPS_PYTHON_DEFINE_H_
#define LOCKSTEP_OPS_PYTHON_DEFINE_H_

#include <string>
#include <tuple>
#include <vector>

#include "core/status_macros.h"
#include "ops/operator.h"
#include "ops/python/arguments.h"
#include "ops/python/call_stream.h"

// What the generated bindings call. In each, `read` makes a tuple of the C++
// arguments from an Arguments.
namespace lockstep::ops::python {

// The generated function, which defines all operators, layouts and constants.
void DefineOperators(nb::module_& module);

// An operator without its types, so that nanobind is instantiated only once.
struct BoundOperator {
  void Call(nb::tuple values, nb::handle stream, nb::handle index) const;

  void (*run)(Arguments& in, const CallStream& stream, const Config& config);
  std::vector<int> (*slots)(DeviceType device);
  void (*clear_cache)();
};

// (dtype, shape, device)
nb::tuple DescribeGeometry(const Geometry& geometry, Place place);

// Call(), for callers whose values cannot be trusted. Those on a GPU are not
// read, since that would wait for it.
template <typename Op, bool kChecksValues, typename... Values>
absl::Status CheckAndCall(Place place, const Handle& handle,
                          const Config& config, const Values&... values) {
  if constexpr (kChecksValues) {
    if (!place.on_gpu()) {
      RETURN_IF_ERROR(WithContext(Op::Check(values...), Op::kName));
      RETURN_IF_ERROR(WithContext(Op::CheckValues(values...), Op::kName));
    }
  }
  return Op::Call(handle, config, values...);
}

// `kChecksValues` is whether the header names CheckValues, so that one which
// cannot be called fails the build.
template <typename Op, bool kChecksValues, typename Read>
void DefineOperator(nb::module_& module, const char* name, Read /*read*/) {
  const auto run = [](Arguments& in, const CallStream& stream,
                      const Config& config) {
    const auto arguments = Read{}(in);
    stream.Run(in.place(), [&](const Handle& handle) {
      return std::apply(
          [&](const auto&... values) {
            return CheckAndCall<Op, kChecksValues>(in.place(), handle, config,
                                                   values...);
          },
          arguments);
    });
  };
  module.attr(name) =
      BoundOperator{run, Op::ActiveImplementationIndices, Op::ClearCache};
}

template <typename Layout, typename Read>
void DefineLayout(nb::module_& module, const char* name, Layout layout,
                  Read read) {
  module.def(name, [layout, read](nb::tuple values) {
    Arguments in(std::move(values));
    const Geometry geometry = std::apply(layout, read(in));
    return DescribeGeometry(geometry, in.place());
  });
}

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_DEFINE_H_
