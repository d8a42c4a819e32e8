#include "ops/python/arguments.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/strings/str_format.h"
#include "ops/python/dlpack.h"

namespace lockstep::ops::python {
namespace {

// Whether two indices might name one element, as after a broadcast.
bool MayOverlapItself(const Geometry& geometry) {
  if (geometry.elements() == 0) return false;
  std::vector<std::pair<int64_t, int64_t>> strides_and_sizes;
  for (int dim = 0; dim < geometry.rank; ++dim) {
    if (geometry.shape[dim] == 1) continue;
    strides_and_sizes.emplace_back(geometry.strides[dim], geometry.shape[dim]);
  }
  std::ranges::sort(strides_and_sizes);
  int64_t span = 1;
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride < span) return true;
    span += stride * (size - 1);
  }
  return false;
}

}  // namespace

int64_t ReadInteger(nb::handle value, std::string_view name, int64_t least,
                    int64_t most) {
  if (PyIndex_Check(value.ptr()) == 0)
    RaiseWrongType(name, "an integer", value);
  int64_t integer = 0;
  if (!nb::try_cast(nb::int_(value), integer) || integer < least ||
      integer > most) {
    RaiseValueError(absl::StrFormat("`%s` is %s, but must be from %d to %d",
                                    name, TextOf(value), least, most));
  }
  return integer;
}

View Arguments::NextView(std::string_view name, bool is_written) {
  const nb::handle value = Take();
  if (value.is_none()) return {};
  const SharedTensor& tensor =
      tensors_.emplace_back(ImportTensor(value, name, stream_));
  if (!place_) place_ = tensor.place;
  if (tensor.place != *place_) {
    RaiseValueError(absl::StrFormat(
        "`%s` is on the wrong device: it is on %s, but the call runs on %s",
        name, tensor.place.ToString(), place_->ToString()));
  }
  if (is_written && !tensor.writable) {
    RaiseValueError(
        absl::StrFormat("`%s` is read-only, but the call writes it", name));
  }
  if (is_written && MayOverlapItself(tensor.view.geometry())) {
    RaiseValueError(
        absl::StrFormat("`%s` has the wrong strides: its elements overlap, but "
                        "the call writes them",
                        name));
  }
  return tensor.view;
}

size_t Arguments::NextChoice(
    std::string_view name, size_t count,
    absl::FunctionRef<std::string_view(size_t)> spelling) {
  const nb::handle value = Take();
  if (!nb::isinstance<nb::str>(value)) RaiseWrongType(name, "a string", value);
  const nb::str text(value);
  for (size_t i = 0; i < count; ++i) {
    if (text.equal(nb::str(spelling(i).data(), spelling(i).size()))) return i;
  }
  std::string choices;
  for (size_t i = 0; i < count; ++i) {
    absl::StrAppendFormat(&choices, "%s%s", i == 0 ? "" : ", ", spelling(i));
  }
  RaiseValueError(absl::StrFormat("`%s` is %s, but must be one of %s", name,
                                  TextOf(nb::repr(value)), choices));
}

template <>
ConstView Arguments::Next(std::string_view name) {
  return NextView(name, /*is_written=*/false);
}

template <>
View Arguments::Next(std::string_view name) {
  return NextView(name, /*is_written=*/true);
}

template <>
bool Arguments::Next(std::string_view name) {
  const nb::handle value = Take();
  // NumPy's own is no Python bool.
  if (!nb::isinstance<nb::bool_>(value) &&
      !TextOf(nb::inst_name(value)).starts_with("numpy.bool")) {
    RaiseWrongType(name, "True or False", value);
  }
  return static_cast<bool>(nb::bool_(value));
}

template <>
int32_t Arguments::Next(std::string_view name) {
  using Limits = std::numeric_limits<int32_t>;
  return static_cast<int32_t>(
      ReadInteger(Take(), name, Limits::min(), Limits::max()));
}

template <>
int64_t Arguments::Next(std::string_view name) {
  // Sums and differences of these, and a product with a panel, do not overflow.
  constexpr int64_t kMost = int64_t{1} << 48;
  return ReadInteger(Take(), name, -kMost, kMost);
}

template <>
float Arguments::Next(std::string_view name) {
  const nb::handle value = Take();
  float number = 0;
  if (!nb::try_cast(value, number)) RaiseWrongType(name, "a number", value);
  return number;
}

template <>
DeviceType Arguments::Next(std::string_view /*name*/) {
  // A torch.device is spelled alike.
  place_ = ValueOrRaise(Place::Named(TextOf(Take())));
  return place_->type;
}

}  // namespace lockstep::ops::python
