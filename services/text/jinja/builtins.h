#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_BUILTINS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_BUILTINS_H_

#include <optional>
#include <span>
#include <string_view>

#include "services/text/jinja/arguments.h"
#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// What a template can use by name. An unknown filter or test is an error only
// when it is reached: published templates name some in branches never taken.

Value ApplyFilter(const Call& call);
bool ApplyTest(const Call& call);

// The method `name` of a string, dict or sequence, bound to it. One that would
// change `self` is undefined, as in Jinja's immutable sandbox.
std::optional<Value> FindMethod(Context& context, const Value& self,
                                std::string_view name);

// range, namespace, raise_exception and the rest.
std::optional<Value> FindGlobal(Context& context, std::string_view name);

// The tables behind these that have a file to themselves.
std::span<const Builtin> SequenceFilters();
std::span<const Builtin> StringMethods();

// `upper` and its like, which are both filters and methods.
template <std::string_view (*kConvert)(Context&, std::string_view)>
Value ChangeCase(const Call& call) {
  call.TakeNoArguments();
  return kConvert(call.context, call.SelfText());
}

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_BUILTINS_H_
