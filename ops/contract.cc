#include "ops/contract.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"
#include "ops/layouts.h"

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
    status_.Update(
        Invalid("`%s` has the wrong strides: it must be contiguous", name));
  }
  return *this;
}

Contract& Contract::Packed(std::string_view name, const ConstView& view,
                           int64_t outputs, int64_t inputs) {
  if (!CanHoldWeights(view.dtype())) {
    status_.Update(Invalid("`%s` has the wrong dtype: %s cannot hold weights",
                           name, Name(view.dtype())));
  } else if (view.rank() == 2) {
    status_.Update(Invalid(
        "`%s` has the wrong shape: it is a plain matrix, %s, which must be "
        "packed first",
        name, view.geometry().ToString()));
  }
  return Exactly(name, view,
                 PackedGeometry(view.dtype(), outputs, inputs, device_));
}

Contract& Contract::Within(std::string_view name, const ConstView& view,
                           Range range) {
  const int64_t width = view.rank() == 2 ? view.size(1) : 1;
  for (int64_t row = 0; row < view.size(0) && ok(); ++row) {
    for (const int32_t value : std::span(view.data<int32_t>(row), width)) {
      if (range.contains(value)) continue;
      status_ = Invalid("`%s` holds %d, which is not from %d to %d", name,
                        value, range.begin, range.end - 1);
      break;
    }
  }
  return *this;
}

Contract& Contract::Starts(std::string_view name, const ConstView& starts,
                           int64_t end) {
  const std::span values(starts.data<int32_t>(), starts.size(0));
  if (values.front() != 0 || !std::ranges::is_sorted(values)) {
    status_.Update(Invalid("`%s` must begin at 0 and never fall", name));
  }
  return Within(name, starts, {0, end + 1});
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
  // The device comes first, since the shapes of some tensors depend on it.
  if (view.present() && view.device() != device_) {
    status_.Update(Invalid(
        "`%s` is on the wrong device: it is on %s, but the call runs on %s",
        name, Name(view.device()), Name(device_)));
  } else if (view.dtype() != dtype || !shape_fits) {
    const std::string wanted = absl::StrFormat(
        "%s[%s]", Name(dtype), absl::StrJoin(shape, ", ", AppendSize));
    status_.Update(
        view.present()
            ? Invalid("`%s` has the wrong %s: it is %s, but must be %s", name,
                      view.dtype() == dtype ? "shape" : "dtype",
                      view.geometry().ToString(), wanted)
            : Invalid("`%s` is missing: it must be %s", name, wanted));
  } else if (view.present() && !view.geometry().IsDenseFrom(view.rank() - 1)) {
    status_.Update(Invalid(
        "`%s` has the wrong strides: it must have a last stride of 1, not %d",
        name, view.stride(view.rank() - 1)));
  }
  return *this;
}

}  // namespace lockstep::ops
