#include "ops/python/dlpack.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "nanobind/ndarray.h"

namespace lockstep::ops::python {
namespace {

using Array = nb::ndarray<nb::ro>;
using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype Element(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

// int4 comes last, as plain bytes: only `as` makes one of what is imported.
constexpr std::array<std::pair<DType, nb::dlpack::dtype>, 6> kElements = {{
    {DType::kF32, Element(Code::Float, 32)},
    {DType::kF16, Element(Code::Float, 16)},
    {DType::kBf16, Element(Code::Bfloat, 16)},
    {DType::kI32, Element(Code::Int, 32)},
    {DType::kInt8, Element(Code::Int, 8)},
    {DType::kInt4, Element(Code::UInt, 8)},
}};

std::string Describe(nb::dlpack::dtype element) {
  constexpr std::array kCodes = {"int",    "uint",   "float",
                                 "handle", "bfloat", "complex"};
  if (element.code == static_cast<uint8_t>(Code::Bool)) return "bool";
  return absl::StrFormat(
      "%s%d", element.code < kCodes.size() ? kCodes[element.code] : "float",
      element.bits);
}

DType DTypeFor(nb::dlpack::dtype element, std::string_view name,
               std::optional<DType> as) {
  if (as) {
    if (element.bits * element.lanes == 8 * SizeOf(*as)) return *as;
    RaiseTypeError(
        absl::StrFormat("`%s` has the wrong dtype: %s is not as wide as %s",
                        name, Describe(element), Name(*as)));
  }
  for (const auto& [dtype, known] : kElements) {
    if (known == element && dtype != DType::kInt4) return dtype;
  }
  RaiseTypeError(
      absl::StrFormat("`%s` has the wrong dtype: it is %s, but operators take "
                      "float32, float16, bfloat16, "
                      "int32 and int8",
                      name, Describe(element)));
}

Place PlaceOf(nb::handle object, std::string_view name) {
  nb::object device;
  try {
    device = object.attr("__dlpack_device__")();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    RaiseValueError(absl::StrFormat("`%s` is on the wrong device: %s", name,
                                    TextOf(error.value())));
  }
  const auto type = nb::cast<int>(nb::int_(device[0]));
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value)
    return {};
  if (type == nb::device::cuda::value)
    return {DeviceType::kCuda, nb::cast<int>(device[1])};
  RaiseValueError(
      absl::StrFormat("`%s` is on the wrong device: DLPack's type %d is "
                      "neither the CPU nor CUDA",
                      name, type));
}

nb::object CapsuleOf(nb::handle object, Place place, uintptr_t stream) {
  // DLPack calls the legacy default stream 1.
  const nb::object consumer =
      place.on_gpu() ? nb::cast(std::max<uintptr_t>(stream, 1)) : nb::none();
  const nb::object method = object.attr("__dlpack__");
  try {
    return method(nb::arg("stream") = consumer,
                  nb::arg("max_version") = nb::make_tuple(1, 0),
                  nb::arg("copy") = false);
  } catch (const nb::python_error& error) {
    // Producers from before DLPack 1.0 know only the first keyword.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method(nb::arg("stream") = consumer);
}

Geometry GeometryOf(const Array& array, DType dtype, Place place,
                    std::string_view name) {
  const auto rank = static_cast<int>(array.ndim());
  if (rank < 1 || rank > Geometry::kMaxRank) {
    RaiseValueError(absl::StrFormat(
        "`%s` has the wrong shape: it has %d dimensions, not 1 to %d", name,
        rank, Geometry::kMaxRank));
  }
  Geometry geometry(dtype, std::span(array.shape_ptr(), rank), place.type);
  for (int dim = 0; dim < rank && array.size() > 0; ++dim) {
    // Where a stride is never used, producers put anything.
    if (array.shape(dim) == 1) continue;
    if (array.stride(dim) < 0) {
      RaiseValueError(absl::StrFormat(
          "`%s` has the wrong strides: that of dimension %d is negative", name,
          dim));
    }
    geometry.strides[dim] = array.stride(dim);
  }
  return geometry;
}

}  // namespace

SharedTensor ImportTensor(nb::handle object, std::string_view name,
                          uintptr_t stream, std::optional<DType> as) {
  if (!as && nb::isinstance<SharedTensor>(object))
    return nb::cast<SharedTensor>(object);
  if (!nb::hasattr(object, "__dlpack__") ||
      !nb::hasattr(object, "__dlpack_device__")) {
    RaiseWrongType(name, "a tensor that supports DLPack", object);
  }
  SharedTensor tensor;
  tensor.place = PlaceOf(object, name);
  nb::object capsule;
  try {
    capsule = CapsuleOf(object, tensor.place, stream);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    RaiseValueError(absl::StrFormat(
        "`%s` cannot be shared, for its dtype, strides or state: %s", name,
        TextOf(error.value())));
  }
  Array array;
  nb::ndarray<> writable;
  tensor.writable = nb::try_cast(capsule, writable, /*convert=*/false);
  if (tensor.writable) {
    array = Array(writable);
  } else if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    RaiseWrongType(name, "a tensor that supports DLPack", object);
  }

  const DType dtype = DTypeFor(array.dtype(), name, as);
  if (reinterpret_cast<uintptr_t>(array.data()) % SizeOf(dtype) != 0) {
    RaiseValueError(
        absl::StrFormat("`%s` is not aligned to its elements", name));
  }
  // `writable` says whether it may be written.
  tensor.view = {const_cast<void*>(array.data()),
                 GeometryOf(array, dtype, tensor.place, name)};
  tensor.owner = std::make_shared<Array>(std::move(array));
  return tensor;
}

nb::object ExportTensor(nb::handle self) {
  const auto& tensor = nb::cast<const SharedTensor&>(self);
  const Geometry& geometry = tensor.view.geometry();
  std::array<size_t, Geometry::kMaxRank> shape = {};
  std::ranges::copy(geometry.shape, shape.begin());
  const nb::ndarray<nb::array_api> array(
      tensor.view.bytes(), geometry.rank, shape.data(), self,
      geometry.strides.data(),
      std::ranges::find(kElements, geometry.dtype,
                        [](auto pair) { return pair.first; })
          ->second,
      tensor.place.on_gpu() ? nb::device::cuda::value : nb::device::cpu::value,
      tensor.place.gpu);
  if (tensor.writable) return nb::cast(array, nb::rv_policy::reference);
  return nb::cast(
      nb::ndarray<nb::array_api, nb::ro>(
          array.data(), array.ndim(), shape.data(), self, array.stride_ptr(),
          array.dtype(), array.device_type(), array.device_id()),
      nb::rv_policy::reference);
}

}  // namespace lockstep::ops::python
