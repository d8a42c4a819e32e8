#ifndef LOCKSTEP_OPS_PYTHON_ARGUMENTS_H_
#define LOCKSTEP_OPS_PYTHON_ARGUMENTS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ops/python/errors.h"
#include "ops/python/shared_tensor.h"

namespace lockstep::ops::python {

// The integer `value`, which errors call `name`.
int64_t ReadInteger(nb::handle value, std::string_view name, int64_t least,
                    int64_t most);

// Reads the flattened arguments of one call in turn, and keeps their tensors
// alive. A bad one raises an exception that names it.
class Arguments {
 public:
  // `stream` is the GPU's stream that will use the tensors.
  explicit Arguments(nb::tuple values, uintptr_t stream = 0)
      : values_(std::move(values)), stream_(stream) {}

  // `T` is a view, a scalar or DeviceType.
  template <typename T>
  T Next(std::string_view name);

  // An enum, which Python spells as one of these strings.
  template <typename Enum>
  Enum NextOf(
      std::string_view name,
      std::initializer_list<std::pair<std::string_view, Enum>> choices) {
    const size_t index = NextChoice(name, choices.size(), [&](size_t i) {
      return choices.begin()[i].first;
    });
    return choices.begin()[index].second;
  }

  // That of the first tensor or device, which all others share.
  Place place() const { return place_.value_or(Place{}); }

 private:
  nb::handle Take() { return values_[taken_++]; }
  View NextView(std::string_view name, bool is_written);
  size_t NextChoice(std::string_view name, size_t count,
                    absl::FunctionRef<std::string_view(size_t)> spelling);

  nb::tuple values_;
  uintptr_t stream_;
  size_t taken_ = 0;
  std::optional<Place> place_;
  std::vector<SharedTensor> tensors_;
};

template <>
ConstView Arguments::Next(std::string_view name);
template <>
View Arguments::Next(std::string_view name);
template <>
bool Arguments::Next(std::string_view name);
template <>
int32_t Arguments::Next(std::string_view name);
template <>
int64_t Arguments::Next(std::string_view name);
template <>
float Arguments::Next(std::string_view name);
template <>
DeviceType Arguments::Next(std::string_view name);

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_ARGUMENTS_H_
