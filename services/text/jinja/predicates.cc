// Jinja's tests: what follows `is`.

#include <array>

#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/operators.h"
#include "services/text/jinja/printing.h"

namespace lockstep::jinja {
namespace {

template <typename... Types>
Value HasType(const Call& call) {
  call.TakeNoArguments();
  return (call.self.Is<Types>() || ...);
}

Value Defined(const Call& call) { return !HasType<Undefined>(call).IsTrue(); }

template <bool kWanted>
Value IsBool(const Call& call) {
  return HasType<bool>(call).IsTrue() && call.self.IsTrue() == kWanted;
}

Value Iterable(const Call& call) {
  call.TakeNoArguments();
  return IsIterable(call.self);
}

// Python's test: it has a length and can be subscripted.
Value IsSequence(const Call& call) {
  return HasType<Undefined, std::string_view, Markup, const Dict*>(call)
             .IsTrue() ||
         (call.self.Is<const Sequence*>() &&
          call.self.As<const Sequence*>()->indexable());
}

template <Operator kOperator>
Value Holds(const Call& call) {
  return ApplyOperator(call.context, kOperator, call.self, call.OnlyArgument());
}

bool LeavesRemainder(const Call& call, const Value& divisor,
                     const Value& remainder) {
  return Equals(
      call.context,
      ApplyOperator(call.context, Operator::kModulo, call.self, divisor),
      remainder);
}

template <int kRemainder>
Value HasParity(const Call& call) {
  call.TakeNoArguments();
  return LeavesRemainder(call, 2, kRemainder);
}

Value DivisibleBy(const Call& call) {
  return LeavesRemainder(call, call.OnlyArgument("num"), 0);
}

// Python promises an identity to these three values alone.
Value SameAs(const Call& call) {
  const Value other = call.OnlyArgument("other");
  if (!other.Is<None>() && !other.Is<bool>()) {
    Fail("'sameas' is not supported beyond none, true and false");
  }
  return call.self.index() == other.index() &&
         Equals(call.context, call.self, other);
}

Value HasCase(const Call& call) {
  const Builtin* method = FindBuiltin(
      StringMethods(), call.name == "lower" ? "islower" : "isupper");
  return method->function(
      {call.context, call.name, Str(call.context, call.self), call.arguments});
}

constexpr auto kTests = std::to_array<Builtin>({
    {"defined", Defined},
    {"undefined", HasType<Undefined>},
    {"none", HasType<None>},
    {"string", HasType<std::string_view, Markup>},
    {"mapping", HasType<const Dict*>},
    {"iterable", Iterable},
    {"sequence", IsSequence},
    {"boolean", HasType<bool>},
    {"true", IsBool<true>},
    {"false", IsBool<false>},
    {"integer", HasType<int64_t, HugeInt>},
    {"float", HasType<double>},
    {"number", HasType<bool, int64_t, HugeInt, double>},
    {"callable", HasType<Object*, Undefined>},
    {"escaped", HasType<Markup>},
    {"even", HasParity<0>},
    {"odd", HasParity<1>},
    {"divisibleby", DivisibleBy},
    {"lower", HasCase},
    {"upper", HasCase},
    {"sameas", SameAs},
    {"in", Holds<Operator::kIn>},
    {"==", Holds<Operator::kEqual>},
    {"eq", Holds<Operator::kEqual>},
    {"equalto", Holds<Operator::kEqual>},
    {"!=", Holds<Operator::kNotEqual>},
    {"ne", Holds<Operator::kNotEqual>},
    {"<", Holds<Operator::kLess>},
    {"lt", Holds<Operator::kLess>},
    {"lessthan", Holds<Operator::kLess>},
    {"<=", Holds<Operator::kLessOrEqual>},
    {"le", Holds<Operator::kLessOrEqual>},
    {">", Holds<Operator::kGreater>},
    {"gt", Holds<Operator::kGreater>},
    {"greaterthan", Holds<Operator::kGreater>},
    {">=", Holds<Operator::kGreaterOrEqual>},
    {"ge", Holds<Operator::kGreaterOrEqual>},
});

}  // namespace

bool ApplyTest(const Call& call) {
  const Builtin* test = FindBuiltin(kTests, call.name);
  if (test == nullptr) Fail("the test '%.100s' is not supported", call.name);
  return test->function(call).IsTrue();
}

}  // namespace lockstep::jinja
