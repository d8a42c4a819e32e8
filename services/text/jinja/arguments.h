#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_ARGUMENTS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_ARGUMENTS_H_

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

struct Keyword {
  std::string_view name;
  Value value;
};

struct Arguments {
  std::span<const Value> positional;
  std::span<const Keyword> keywords;
};

// Matches `arguments` to the parameters of `function` as Python does, filling
// the `slots` that have one. The first `required` must.
void BindArguments(std::string_view function, const Arguments& arguments,
                   std::span<const std::string_view> parameters,
                   size_t required, std::span<std::optional<Value>> slots);

// One use of a filter, test, method or global function.
struct Call {
  // The arguments in the order of `parameters`. "" cannot be given by keyword.
  template <typename... Names>
  std::array<std::optional<Value>, sizeof...(Names)> Bind(
      size_t required, Names... parameters) const {
    const std::array<std::string_view, sizeof...(Names)> names = {
        parameters...};
    std::array<std::optional<Value>, sizeof...(Names)> slots;
    BindArguments(name, arguments, names, required, slots);
    return slots;
  }
  void TakeNoArguments() const { BindArguments(name, arguments, {}, 0, {}); }
  Value OnlyArgument(std::string_view parameter = "") const {
    return *Bind(1, parameter)[0];
  }

  // str(self), and its items, each accounted for as read.
  std::string_view SelfText() const;
  Sequence SelfItems() const;

  Context& context;
  std::string_view name;
  Value self;  // What is filtered or tested, or owns the method.
  Arguments arguments;
};

// Whether an optional argument is there and not None.
inline bool IsGiven(const std::optional<Value>& argument) {
  return argument && !argument->Is<None>();
}

inline bool IsTrue(const std::optional<Value>& argument) {
  return argument && argument->IsTrue();
}

struct Builtin {
  std::string_view name;
  Value (*function)(const Call&);
};

// Null if `table` has no such name.
const Builtin* FindBuiltin(std::span<const Builtin> table,
                           std::string_view name);

// A value that runs `builtin` on `self` when it is called.
Value MakeCallable(Context& context, const Builtin& builtin,
                   const Value& self = {});

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_ARGUMENTS_H_
