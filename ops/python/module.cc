// The module lockstep.ops._native. python/lockstep/ops/_native.pyi documents
// it.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "ops/python/define.h"
#include "ops/python/dlpack.h"
#include "ops/python/gil.h"

namespace lockstep::ops::python {
namespace {

using nb::literals::operator""_a;

Place PlaceNamed(nb::handle device) {
  return ValueOrRaise(Place::Named(TextOf(device)));
}

// Before version 1, DLPack cannot say that a tensor is read-only.
void CheckExport(const SharedTensor& tensor, const nb::kwargs& options) {
  const nb::object version = options.attr("get")("max_version");
  if (!tensor.writable &&
      (version.is_none() || nb::cast<int>(version[0]) < 1)) {
    throw nb::buffer_error("a read-only tensor needs DLPack 1.0 or later");
  }
}

void Wait(const SharedTensor& tensor) {
  RaiseIfError(WithoutGil([&] { return tensor.AwaitDefaultStream(); }));
}

void DefineTensor(nb::module_& module) {
  const auto field = [](int index) {
    return [index](const SharedTensor& self) -> nb::object {
      return DescribeGeometry(self.view.geometry(), self.place)[index];
    };
  };
  nb::class_<SharedTensor>(module, "Tensor",
                           "A tensor on any device, which DLPack shares.")
      .def(
          "__init__",
          [](SharedTensor* self, nb::handle array,
             const std::optional<std::string>& dtype) {
            std::optional<DType> as;
            if (dtype) as = ValueOrRaise(DTypeNamed(*dtype));
            new (self) SharedTensor(ImportTensor(array, "array", 0, as));
          },
          "array"_a, "dtype"_a = nb::none())
      .def_static(
          "empty",
          [](const std::string& dtype, const std::vector<int64_t>& shape,
             nb::handle device) {
            return ValueOrRaise(SharedTensor::Allocate(
                ValueOrRaise(DTypeNamed(dtype)), shape, PlaceNamed(device)));
          },
          "dtype"_a, "shape"_a, "device"_a = "cpu")
      .def_prop_ro("dtype", field(0))
      .def_prop_ro("shape", field(1))
      .def_prop_ro("device", field(2))
      .def(
          "copy_to",
          [](const SharedTensor& self, nb::handle device) {
            const Place to = PlaceNamed(device);
            return ValueOrRaise(WithoutGil([&] { return self.CopyTo(to); }));
          },
          "device"_a)
      .def("wait", Wait)
      .def("__dlpack__",
           [](nb::handle self, const nb::kwargs& options) {
             const auto& tensor = nb::cast<const SharedTensor&>(self);
             CheckExport(tensor, options);
             Wait(tensor);
             return ExportTensor(self).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__",
           [](nb::handle self) {
             return ExportTensor(self).attr("__dlpack_device__")();
           })
      .def("__repr__", [](const SharedTensor& self) {
        return absl::StrFormat("<Tensor %s on %s>",
                               self.view.geometry().ToString(),
                               self.place.ToString());
      });
}

void DefineModule(nb::module_& module) {
  // A bad LOCKSTEP_CPU_ISA fails the import, not a kernel.
  if (const absl::Status cpu = Place{}.Find().status(); !cpu.ok()) {
    throw nb::import_error(std::string(cpu.message()).c_str());
  }
  // Users may well hold tensors until the interpreter ends.
  nb::set_leak_warnings(false);

  DefineTensor(module);
  module.def(
      "share",
      [](nb::handle array, const std::string& name) {
        return ImportTensor(array, name);
      },
      "array"_a.none(), "name"_a);
  nb::class_<SharedCpuStream>(module, "CpuStream",
                              "Threads for calls on the CPU.")
      .def(nb::init<nb::handle>(), "threads"_a)
      .def_ro("threads", &SharedCpuStream::threads);
  nb::class_<BoundOperator>(module, "BoundOperator")
      .def("__call__", &BoundOperator::Call, "values"_a, "stream"_a.none(),
           "index"_a.none())
      .def("slots",
           [](const BoundOperator& self, nb::handle device) {
             return self.slots(PlaceNamed(device).type);
           })
      .def("clear_cache",
           [](const BoundOperator& self) { self.clear_cache(); });
  DefineOperators(module);
}

}  // namespace
}  // namespace lockstep::ops::python

// NOLINTNEXTLINE: the names and the code are the macro's.
NB_MODULE(_native, module) { lockstep::ops::python::DefineModule(module); }
