#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_OPERATORS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_OPERATORS_H_

#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcat,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// Python's meaning of each, except that an integer past 64 bits is an error.
Value ApplyOperator(Context& context, Operator op, const Value& left,
                    const Value& right);
Value Negate(const Value& number);
Value UnaryPlus(const Value& number);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_OPERATORS_H_
