#include "ops/contract.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

std::span<const int64_t> ShapeOf(const Geometry& geometry) {
  return std::span(geometry.shape).first(geometry.rank);
}

void AppendSize(std::string* out, int64_t size) {
  *out += size == Contract::kAny ? "*" : std::to_string(size);
}

}  // namespace

Contract& Contract::Rows(std::string_view name, const ConstView& view,
                         DType dtype, std::initializer_list<int64_t> shape) {
  return CheckRows(name, view, dtype, {shape.begin(), shape.size()});
}

Contract& Contract::RowsLike(std::string_view name, const ConstView& view,
                             const ConstView& other) {
  return CheckRows(name, view, other.dtype(), ShapeOf(other.geometry()));
}

Contract& Contract::Exactly(std::string_view name, const ConstView& view,
                            const Geometry& geometry) {
  CheckRows(name, view, geometry.dtype, ShapeOf(geometry));
  if (!view.geometry().IsDenseFrom(0)) {
    status_.Update(Invalid("`%s` must be contiguous", name));
  }
  return *this;
}

Contract& Contract::Require(bool condition, std::string_view otherwise) {
  if (!condition) status_.Update(Invalid("%s", otherwise));
  return *this;
}

Contract& Contract::CheckRows(std::string_view name, const ConstView& view,
                              DType dtype, std::span<const int64_t> shape) {
  const bool shape_fits = std::ranges::equal(
      shape, ShapeOf(view.geometry()), [](int64_t wanted, int64_t size) {
        return wanted == kAny || wanted == size;
      });
  if (view.dtype() != dtype || !shape_fits) {
    status_.Update(Invalid("`%s` is %s, but must be %s[%s]", name,
                           view.geometry().ToString(), Name(dtype),
                           absl::StrJoin(shape, ", ", AppendSize)));
  } else if (view.device() != device_) {
    status_.Update(Invalid("`%s` is on %s, but the call runs on %s", name,
                           Name(view.device()), Name(device_)));
  } else if (view.present() && !view.geometry().IsDenseFrom(view.rank() - 1)) {
    status_.Update(Invalid("`%s` must have a last stride of 1", name));
  }
  return *this;
}

}  // namespace lockstep::ops
