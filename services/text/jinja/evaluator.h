#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_EVALUATOR_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_EVALUATOR_H_

#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/syntax.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// The variables of a template, a loop's body, a macro's call or another block.
struct Scope {
  Scope(Context& context, const Scope* outer_scope)
      : variables(context), outer(outer_scope) {}

  Dict variables;
  const Scope* outer;
};

inline Scope& NewScope(Context& context, const Scope* outer) {
  return context.New<Scope>(context, outer);
}

Value Evaluate(Context& context, const Expression& node, const Scope& scope);

// Binds the names of `target` in `scope`, unpacking `value` into a tuple.
void Assign(Context& context, const Expression& target, const Value& value,
            Scope& scope);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_EVALUATOR_H_
