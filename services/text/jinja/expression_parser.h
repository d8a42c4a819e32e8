#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_EXPRESSION_PARSER_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_EXPRESSION_PARSER_H_

#include <string_view>

#include "services/text/jinja/syntax.h"
#include "services/text/jinja/token_stream.h"

namespace lockstep::jinja {

// Whether `a if b else c` is allowed. After `if` and `for ... in` it is not.
enum class Conditionals { kAllowed, kExcluded };

Expression ParseExpression(TokenStream& tokens);
// An expression, or a tuple of them without brackets.
Expression ParseTuple(TokenStream& tokens, Conditionals conditionals);
// What `for`, `set` or `with` assigns to.
Expression ParseTarget(TokenStream& tokens);
// One filter's name and arguments, applied to `subject`.
Expression ParseFilter(TokenStream& tokens, Expression subject);

Expression MakeLeaf(Expression::Kind kind, int line, std::string_view text);
Expression MakeConstant(const Value& value);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_EXPRESSION_PARSER_H_
