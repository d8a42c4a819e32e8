#include "services/text/jinja/renderer.h"

#include <optional>
#include <variant>
#include <vector>

#include "services/text/jinja/arguments.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/evaluator.h"
#include "services/text/jinja/loop.h"
#include "services/text/jinja/printing.h"

namespace lockstep::jinja {
namespace {

// Runs statements in one scope, appending to one text.
class Renderer {
 public:
  Renderer(Context& context, Scope& scope, Text& out)
      : context_(context), scope_(scope), out_(out) {}

  // Runs a block that the scope was made for.
  Flow RunScope(const Block& block) {
    context_.Step(block.hidden_names.size());
    for (const std::string_view name : block.hidden_names)
      scope_.variables.Set(name, Undefined{name});
    return RunStatements(block);
  }

 private:
  Flow RunStatements(const Block& block) {
    const Context::Nested nested(context_);
    for (const Statement& statement : block.statements) {
      context_.set_line(statement.line);
      const Flow flow = std::visit(
          [this](const auto& node) { return Run(node); }, statement.node);
      if (flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  void Write(std::string_view text) {
    if (text.size() > kMaxOutputBytes - out_.size()) {
      Fail("the output is longer than %d MiB", kMaxOutputBytes >> 20);
    }
    out_ += text;
  }

  static Flow Run(Flow jump) { return jump; }

  Flow Run(const Print& node) {
    Write(Str(context_, Evaluate(context_, node.value, scope_)));
    return Flow::kNext;
  }

  Flow Run(const Set& node) {
    Assign(context_, node.target, Evaluate(context_, node.value, scope_),
           scope_);
    return Flow::kNext;
  }

  Flow Run(const If& node) {
    for (const If::Branch& branch : node.branches) {
      if (Evaluate(context_, branch.condition, scope_).IsTrue())
        return RunStatements(branch.body);
    }
    return Flow::kNext;
  }

  [[gnu::noinline]] Flow Run(const For& node) {
    auto& loop = context_.New<Loop>(context_, node, scope_);
    Scope& inner = NewScope(context_, &scope_);
    // Jinja runs the `else` unless some pass reached the end of the body.
    bool completed_a_pass = false;
    while (const std::optional<Value> item = loop.Next()) {
      inner.variables.Clear();
      inner.variables.Set("loop", &loop);
      Assign(context_, node.target, *item, inner);
      const Flow flow = Renderer(context_, inner, out_).RunScope(node.body);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kNext) completed_a_pass = true;
    }
    if (completed_a_pass) return Flow::kNext;
    inner.variables.Clear();
    return Renderer(context_, inner, out_).RunScope(node.otherwise);
  }

  [[gnu::noinline]] Flow Run(const Capture& node) {
    Scope& inner = NewScope(context_, &scope_);
    Text& text = context_.NewText();
    const Flow flow = Renderer(context_, inner, text).RunScope(node.body);
    if (flow != Flow::kNext) return flow;
    inner.variables.Set(kCapturedText, text);
    const Value value = Evaluate(context_, node.value, inner);
    if (node.target) {
      Assign(context_, *node.target, value, scope_);
    } else {
      Write(value.AsString());
    }
    return Flow::kNext;
  }

  [[gnu::noinline]] Flow Run(const With& node) {
    Scope& inner = NewScope(context_, &scope_);
    for (const Set& assignment : node.assignments) {
      Assign(context_, assignment.target,
             Evaluate(context_, assignment.value, scope_), inner);
    }
    return Renderer(context_, inner, out_).RunScope(node.body);
  }

  Flow Run(const Macro& node);

  Context& context_;
  Scope& scope_;
  Text& out_;
};

// A macro, with the scope that it was defined in.
class Closure final : public Object {
 public:
  Closure(Context& context, const Macro& node, const Scope& outer)
      : context_(context), node_(node), outer_(outer) {}

  Value Call(const Arguments& arguments) override {
    Scope& scope = NewScope(context_, &outer_);
    BindParameters(arguments, scope);
    Text& text = context_.NewText();
    Renderer(context_, scope, text).RunScope(node_.body);
    return text;
  }

 private:
  [[gnu::noinline]] void BindParameters(const Arguments& arguments,
                                        Scope& scope) const {
    const std::vector<std::string_view> names(node_.parameters.begin(),
                                              node_.parameters.end());
    std::vector<std::optional<Value>> given(names.size());
    context_.Step(names.size() * (1 + arguments.keywords.size()));
    BindArguments(node_.name, arguments, names, 0, given);
    for (size_t i = 0; i < names.size(); ++i) {
      scope.variables.Set(names[i], given[i].value_or(Undefined{names[i]}));
    }
    // A default may refer to the other parameters.
    const size_t first_default = names.size() - node_.defaults.size();
    for (size_t i = first_default; i < names.size(); ++i) {
      if (given[i]) continue;
      scope.variables.Set(
          names[i],
          Evaluate(context_, node_.defaults[i - first_default], scope));
    }
  }

  Context& context_;
  const Macro& node_;
  const Scope& outer_;
};

Flow Renderer::Run(const Macro& node) {
  scope_.variables.Set(std::string_view(node.name),
                       &context_.New<Closure>(context_, node, scope_));
  return Flow::kNext;
}

}  // namespace

std::string_view Render(Context& context, const Block& root,
                        const Dict& variables) {
  Scope& given = NewScope(context, nullptr);
  given.variables.Update(variables);
  Text& out = context.NewText();
  Renderer(context, NewScope(context, &given), out).RunScope(root);
  return out;
}

}  // namespace lockstep::jinja
