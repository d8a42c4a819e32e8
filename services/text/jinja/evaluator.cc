#include "services/text/jinja/evaluator.h"

#include <vector>

#include "services/text/jinja/access.h"
#include "services/text/jinja/arguments.h"
#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/operators.h"

namespace lockstep::jinja {
namespace {

using Kind = Expression::Kind;

Value LookUp(Context& context, std::string_view name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr;
       scope = scope->outer) {
    if (const auto value = scope->variables.Find(name)) return *value;
    context.Step();
  }
  return FindGlobal(context, name).value_or(Undefined{name});
}

// Evaluates one node. Each method is kept out of line, so that a level of
// recursion pays for the stack frame of its own kind alone.
class NodeEvaluator {
 public:
  NodeEvaluator(Context& context, const Expression& node, const Scope& scope)
      : context_(context), node_(node), scope_(scope) {}

  // Leaves this node's line as the current one.
  Value Operand(size_t index) const {
    const Value value = Evaluate(context_, node_.operands[index], scope_);
    context_.set_line(node_.line);
    return value;
  }

  [[gnu::noinline]] Value SequenceLiteral(Sequence::Kind kind) const {
    Items& items = NewItems(context_);
    items.reserve(node_.operands.size());
    for (size_t i = 0; i < node_.operands.size(); ++i)
      items.push_back(Operand(i));
    return MakeSequence(context_, items, kind);
  }

  [[gnu::noinline]] Value DictLiteral() const {
    Dict& dict = NewDict(context_);
    for (size_t i = 0; i < node_.operands.size(); i += 2) {
      const Value key = Operand(i);
      dict.Set(key, Operand(i + 1));
    }
    return &dict;
  }

  [[gnu::noinline]] Value Slice() const {
    const Value owner = Operand(0);
    const Value start = Operand(1);
    const Value stop = Operand(2);
    return GetSlice(context_, owner, start, stop, Operand(3));
  }

  // A call, a filter or a test.
  [[gnu::noinline]] Value Invocation() const {
    const Value subject = Operand(0);
    std::vector<Value> positional;
    std::vector<Keyword> keywords;
    for (size_t i = 1; i < node_.operands.size(); ++i) {
      if (node_.operands[i].kind == Kind::kKeyword) {
        keywords.push_back({node_.operands[i].text, Operand(i)});
      } else {
        positional.push_back(Operand(i));
      }
    }
    const Call call = {context_, node_.text, subject, {positional, keywords}};
    if (node_.kind == Kind::kFilter) return ApplyFilter(call);
    if (node_.kind == Kind::kTest) return ApplyTest(call);
    if (subject.Is<Undefined>()) {
      Fail("cannot call '%.100s': it is undefined, or would change a value",
           subject.As<Undefined>().name);
    }
    if (!subject.Is<Object*>()) FailOnType(subject, "a function");
    return subject.As<Object*>()->Call(call.arguments);
  }

  // The kinds that may skip an operand after the first.
  [[gnu::noinline]] Value Choice() const {
    if (node_.kind == Kind::kConditional)
      return Operand(Operand(1).IsTrue() ? 0 : 2);
    const Value left = Operand(0);
    return left.IsTrue() == (node_.kind == Kind::kAnd) ? Operand(1) : left;
  }

  [[gnu::noinline]] Value Comparison() const {
    Value left = Operand(0);
    for (size_t i = 0; i < node_.operators.size(); ++i) {
      const Value right = Operand(i + 1);
      if (!ApplyOperator(context_, node_.operators[i], left, right).IsTrue())
        return false;
      left = right;
    }
    return true;
  }

  // The kinds that apply one operation to all their operands.
  [[gnu::noinline]] Value Operation() const {
    const Value first = Operand(0);
    switch (node_.kind) {
      case Kind::kAttribute:
        return GetAttribute(context_, first, node_.text);
      case Kind::kItem:
        return GetItem(context_, first, Operand(1));
      case Kind::kBinary:
        return ApplyOperator(context_, node_.operators[0], first, Operand(1));
      case Kind::kNot:
        return !first.IsTrue();
      case Kind::kNegate:
        return Negate(first);
      case Kind::kPlus:
        return UnaryPlus(first);
      default:
        return first;  // A keyword argument.
    }
  }

 private:
  Context& context_;
  const Expression& node_;
  const Scope& scope_;
};

}  // namespace

Value Evaluate(Context& context, const Expression& node, const Scope& scope) {
  const Context::Nested nested(context);
  const NodeEvaluator evaluator(context, node, scope);
  switch (node.kind) {
    case Kind::kConstant:
      return node.constant;
    case Kind::kString:
      return std::string_view(node.text);
    case Kind::kName:
      return LookUp(context, node.text, scope);
    case Kind::kList:
      return evaluator.SequenceLiteral(Sequence::Kind::kList);
    case Kind::kTuple:
      return evaluator.SequenceLiteral(Sequence::Kind::kTuple);
    case Kind::kDict:
      return evaluator.DictLiteral();
    case Kind::kSlice:
      return evaluator.Slice();
    case Kind::kComparison:
      return evaluator.Comparison();
    case Kind::kCall:
    case Kind::kFilter:
    case Kind::kTest:
      return evaluator.Invocation();
    case Kind::kAnd:
    case Kind::kOr:
    case Kind::kConditional:
      return evaluator.Choice();
    default:
      return evaluator.Operation();
  }
}

void Assign(Context& context, const Expression& target, const Value& value,
            Scope& scope) {
  const Context::Nested nested(context);
  const std::string_view name = target.text;
  if (target.kind == Kind::kName) {
    scope.variables.Set(name, value);
  } else if (target.kind == Kind::kAttribute) {
    const Value owner = Evaluate(context, target.operands[0], scope);
    if (!owner.Is<Namespace*>()) FailOnType(owner, "a namespace to assign to");
    Namespace::CheckName(name);
    owner.As<Namespace*>()->attributes.Set(name, value);
  } else {
    const Sequence items = Iterate(context, value);
    if (items.size() != target.operands.size()) {
      Fail("cannot unpack %d values into %d names", items.size(),
           target.operands.size());
    }
    for (size_t i = 0; i < items.size(); ++i)
      Assign(context, target.operands[i], items[i], scope);
  }
}

}  // namespace lockstep::jinja
