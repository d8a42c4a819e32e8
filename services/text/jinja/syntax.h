#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_SYNTAX_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_SYNTAX_H_

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "services/text/jinja/operators.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

struct Expression {
  // Each comment names the operands.
  enum class Kind {
    kConstant,
    kString,
    kName,
    kList,       // The items.
    kTuple,      // The items.
    kDict,       // Keys and values in turn.
    kAttribute,  // The owner.
    kItem,       // The owner and the key.
    kSlice,      // The owner, start, stop and step.
    kCall,       // The function, then its arguments.
    kFilter,     // The subject, then the arguments.
    kTest,       // The subject, then the arguments.
    kKeyword,    // The value of the argument `text`.
    kNot,
    kNegate,
    kPlus,
    kAnd,
    kOr,
    kBinary,
    kComparison,   // Two or more, with an operator between each pair.
    kConditional,  // The value if true, the condition, the value if false.
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  int height = 1;
  std::string text;  // A string, or the name of whatever the kind has.
  Value constant;
  std::vector<Operator> operators;
  std::vector<Expression> operands;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  // Where the block is a scope: names that hide the caller's variables from its
  // start, although they are assigned only later.
  std::vector<std::string> hidden_names;
};

// Names a block's rendered text within the filters that apply to it.
inline constexpr std::string_view kCapturedText = "the block's text";

struct Print {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;  // An `else` has the condition true.
};

struct For {
  Expression target;
  Expression source;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

struct Set {
  Expression target;  // A name, a namespace's attribute or a tuple of targets.
  Expression value;
};

// A block `set`; without a target, a `filter` or `generation` block.
struct Capture {
  std::optional<Expression> target;
  Expression value;  // Of kCapturedText.
  Block body;
};

struct With {
  std::vector<Set> assignments;
  Block body;
};

struct Macro {
  std::string name;
  std::vector<std::string> parameters;
  std::vector<Expression> defaults;  // Of the last parameters.
  Block body;
};

// How a statement ends. As a statement itself, `break` or `continue`.
enum class Flow { kNext, kBreak, kContinue };

struct Statement {
  int line = 0;
  std::variant<Print, If, For, Set, Capture, With, Macro, Flow> node;
};

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_SYNTAX_H_
