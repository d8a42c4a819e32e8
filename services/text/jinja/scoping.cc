#include "services/text/jinja/scoping.h"

#include <unordered_set>
#include <vector>

#include "services/text/jinja/error.h"

namespace lockstep::jinja {
namespace {

class ScopeResolver {
 public:
  ScopeResolver(const ScopeResolver* outer, bool in_macro)
      : outer_(outer), in_macro_(in_macro) {}

  void Resolve(Block& block) {
    block_ = &block;
    ScanStatements(block);
    // An inner scope sees all of this one, even what comes after it.
    for (Statement* statement : with_scopes_) ResolveInner(*statement);
  }

 private:
  bool IsMentioned(std::string_view name) const {
    return mentioned_.contains(name) ||
           (outer_ != nullptr && outer_->IsMentioned(name));
  }

  void Read(const Expression& node) {
    for (const Expression& operand : node.operands) Read(operand);
    if (node.kind != Expression::Kind::kName) return;
    const std::string& name = node.text;
    if (in_macro_ &&
        (name == "varargs" || name == "kwargs" || name == "caller") &&
        !IsMentioned(name)) {
      FailAt(node.line, "a macro's '%s' is not supported", name);
    }
    mentioned_.insert(name);
  }

  void Assign(const Expression& target) {
    if (target.kind == Expression::Kind::kTuple) {
      for (const Expression& part : target.operands) Assign(part);
    } else if (target.kind == Expression::Kind::kName) {
      Assign(target.text);
    } else {
      Read(target);
    }
  }

  // Before Resolve() there is no block, and the name is a parameter.
  void Assign(const std::string& name) {
    if (block_ != nullptr && open_ifs_ == 0 && !IsMentioned(name))
      block_->hidden_names.push_back(name);
    mentioned_.insert(name);
  }

  void ScanStatements(Block& block) {
    for (Statement& statement : block.statements) {
      auto* node = &statement.node;
      if (const auto* print = std::get_if<Print>(node)) {
        Read(print->value);
      } else if (const auto* set = std::get_if<Set>(node)) {
        Read(set->value);
        Assign(set->target);
      } else if (auto* choice = std::get_if<If>(node)) {
        ScanBranches(*choice);
      } else {
        ScanHeader(statement);
        with_scopes_.push_back(&statement);
      }
    }
  }

  void ScanBranches(If& node) {
    ++open_ifs_;
    for (If::Branch& branch : node.branches) {
      Read(branch.condition);
      ScanStatements(branch.body);
    }
    --open_ifs_;
  }

  // The parts of a statement that lie outside the scope that it opens.
  void ScanHeader(const Statement& statement) {
    const auto* node = &statement.node;
    if (const auto* loop = std::get_if<For>(node)) {
      Read(loop->source);
    } else if (const auto* macro = std::get_if<Macro>(node)) {
      Assign(macro->name);
    } else if (const auto* with = std::get_if<With>(node)) {
      for (const Set& assignment : with->assignments) Read(assignment.value);
    } else if (const auto* capture = std::get_if<Capture>(node);
               capture != nullptr && capture->target) {
      Assign(*capture->target);
    }
  }

  void ResolveInner(Statement& statement) const {
    auto* node = &statement.node;
    ScopeResolver inner(this,
                        in_macro_ || std::holds_alternative<Macro>(*node));
    if (auto* loop = std::get_if<For>(node)) {
      inner.Assign(loop->target);
      inner.Resolve(loop->body);
      ScopeResolver(this, in_macro_).Resolve(loop->otherwise);
    } else if (auto* macro = std::get_if<Macro>(node)) {
      for (const std::string& parameter : macro->parameters)
        inner.Assign(parameter);
      for (const Expression& fallback : macro->defaults) inner.Read(fallback);
      inner.Resolve(macro->body);
    } else if (auto* with = std::get_if<With>(node)) {
      for (const Set& assignment : with->assignments)
        inner.Assign(assignment.target);
      inner.Resolve(with->body);
    } else if (auto* capture = std::get_if<Capture>(node)) {
      inner.Resolve(capture->body);
    }
  }

  const ScopeResolver* outer_;
  bool in_macro_;
  Block* block_ = nullptr;
  int open_ifs_ = 0;
  std::unordered_set<std::string_view> mentioned_;
  std::vector<Statement*> with_scopes_;
};

}  // namespace

void ResolveScopes(Block& root) { ScopeResolver(nullptr, false).Resolve(root); }

}  // namespace lockstep::jinja
