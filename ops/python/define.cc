#include "ops/python/define.h"

#include <limits>
#include <utility>

namespace lockstep::ops::python {

void BoundOperator::Call(nb::tuple values, nb::handle stream,
                         nb::handle index) const {
  using Limits = std::numeric_limits<int>;
  Config config;
  if (!index.is_none()) {
    config.implementation_index = ReadInteger(index, "implementation_index",
                                              Limits::min(), Limits::max());
  }
  const CallStream call_stream(stream);
  Arguments in(std::move(values), call_stream.cuda_stream());
  run(in, call_stream, config);
}

nb::tuple DescribeGeometry(const Geometry& geometry, Place place) {
  nb::list shape;
  for (int dim = 0; dim < geometry.rank; ++dim)
    shape.append(geometry.shape[dim]);
  return nb::make_tuple(std::string(Name(geometry.dtype)).c_str(),
                        nb::tuple(shape), place.ToString().c_str());
}

}  // namespace lockstep::ops::python
