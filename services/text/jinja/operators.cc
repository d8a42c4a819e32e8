#include "services/text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "services/text/jinja/error.h"
#include "services/text/jinja/printing.h"
#include "services/text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

void CheckFits(bool overflowed) {
  if (overflowed) Fail("an integer past 64 bits is not supported");
}

int64_t IntegerPower(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1)
      CheckFits(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) CheckFits(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

// Python's quotient rounds down, and its remainder has the divisor's sign.
int64_t IntegerDivide(Operator op, int64_t a, int64_t b) {
  if (b == 0) Fail("division by zero");
  if (b == -1) return op == Operator::kModulo ? 0 : Negate(a).AsInteger();
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (op == Operator::kModulo) return a % b + (rounded_up ? b : 0);
  return a / b - (rounded_up ? 1 : 0);
}

int64_t IntegerArithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Operator::kAdd:
      CheckFits(__builtin_add_overflow(a, b, &result));
      return result;
    case Operator::kSubtract:
      CheckFits(__builtin_sub_overflow(a, b, &result));
      return result;
    case Operator::kMultiply:
      CheckFits(__builtin_mul_overflow(a, b, &result));
      return result;
    case Operator::kPower:
      return IntegerPower(a, b);
    default:
      return IntegerDivide(op, a, b);
  }
}

double FloatDivide(Operator op, double a, double b) {
  if (b == 0) Fail("division by zero");
  if (op == Operator::kDivide) return a / b;
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == Operator::kModulo) {
    return std::copysign(rounded_up ? remainder + b : remainder, b);
  }
  const double quotient =
      std::round((a - remainder) / b) - (rounded_up ? 1 : 0);
  return std::copysign(quotient, a / b);
}

double FloatArithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::kAdd:
      return a + b;
    case Operator::kSubtract:
      return a - b;
    case Operator::kMultiply:
      return a * b;
    case Operator::kPower:
      if (const double power = std::pow(a, b); std::isfinite(power))
        return power;
      Fail("a power has no finite real value");
    default:
      return FloatDivide(op, a, b);
  }
}

Value Arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.IsNumber() || !right.IsNumber()) {
    for (const Value& operand : {left, right}) {
      if (operand.Is<Undefined>()) FailOnType(operand, "an operand");
    }
    Fail("the operator does not apply to %s and %s", left.TypeName(),
         right.TypeName());
  }
  const bool fractional = left.Is<double>() || right.Is<double>() ||
                          op == Operator::kDivide ||
                          (op == Operator::kPower && right.AsInteger() < 0);
  if (fractional) return FloatArithmetic(op, left.AsDouble(), right.AsDouble());
  return IntegerArithmetic(op, left.AsInteger(), right.AsInteger());
}

// Null unless `value` is a list or a tuple.
const Sequence* ListOrTuple(const Value& value) {
  if (!value.Is<const Sequence*>()) return nullptr;
  const auto* items = value.As<const Sequence*>();
  return items->kind() <= Sequence::Kind::kTuple ? items : nullptr;
}

Value Add(Context& context, const Value& left, const Value& right) {
  if (left.IsString() && right.IsString()) {
    if (!left.Is<Markup>() && !right.Is<Markup>()) {
      return context.Concat(left.AsString(), right.AsString());
    }
    return Markup{context.Concat(EscapeHtml(context, left).text,
                                 EscapeHtml(context, right).text)};
  }
  const Sequence* a = ListOrTuple(left);
  const Sequence* b = ListOrTuple(right);
  if (a != nullptr && b != nullptr && a->kind() == b->kind()) {
    return MakeSequence(
        context, context.Concat(a->Contiguous(context), b->Contiguous(context)),
        a->kind());
  }
  return Arithmetic(Operator::kAdd, left, right);
}

Value Multiply(Context& context, const Value& left, const Value& right) {
  const Value& repeated = left.IsInteger() ? right : left;
  const Value& count = left.IsInteger() ? left : right;
  if (repeated.Is<std::string_view>()) {
    return Repeat(context, repeated.AsString(), count.AsInteger());
  }
  const Sequence* items = ListOrTuple(repeated);
  if (items == nullptr) return Arithmetic(Operator::kMultiply, left, right);
  Items& copies = NewItems(context);
  for (int64_t i = count.AsInteger(); i > 0 && !items->empty(); --i) {
    for (const Value item : *items) copies.push_back(item);
  }
  return MakeSequence(context, copies, items->kind());
}

bool Contains(Context& context, const Value& container, const Value& wanted) {
  if (container.IsString()) {
    return Find(context.Scan(container.AsString()), wanted.AsString()) !=
           std::string_view::npos;
  }
  if (container.Is<const Dict*>())
    return container.As<const Dict*>()->Find(wanted).has_value();
  const bool generator = container.Is<Generator*>();
  const Sequence items = generator ? container.As<Generator*>()->remaining
                                   : Iterate(context, container);
  size_t position = 0;
  while (position < items.size() && !Equals(context, items[position], wanted))
    ++position;
  if (generator)
    container.As<Generator*>()->Skip(std::min(position + 1, items.size()));
  return position < items.size();
}

}  // namespace

Value ApplyOperator(Context& context, Operator op, const Value& left,
                    const Value& right) {
  switch (op) {
    case Operator::kAdd:
      return Add(context, left, right);
    case Operator::kMultiply:
      return Multiply(context, left, right);
    case Operator::kConcat:
      return context.Concat(Str(context, left), Str(context, right));
    case Operator::kEqual:
      return Equals(context, left, right);
    case Operator::kNotEqual:
      return !Equals(context, left, right);
    case Operator::kLess:
      return std::is_lt(Compare(context, left, right));
    case Operator::kLessOrEqual:
      return std::is_lteq(Compare(context, left, right));
    case Operator::kGreater:
      return std::is_gt(Compare(context, left, right));
    case Operator::kGreaterOrEqual:
      return std::is_gteq(Compare(context, left, right));
    case Operator::kIn:
      return Contains(context, right, left);
    case Operator::kNotIn:
      return !Contains(context, right, left);
    case Operator::kModulo:
      if (left.Is<std::string_view>())
        return PercentFormat(context, left.AsString(), right);
      [[fallthrough]];
    default:
      return Arithmetic(op, left, right);
  }
}

Value Negate(const Value& number) {
  if (number.Is<double>()) return -number.As<double>();
  return IntegerArithmetic(Operator::kSubtract, 0, number.AsInteger());
}

Value UnaryPlus(const Value& number) {
  return number.Is<double>() ? number : Value(number.AsInteger());
}

}  // namespace lockstep::jinja
