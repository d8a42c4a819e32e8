#include "services/text/jinja/loop.h"

#include "services/text/jinja/arguments.h"
#include "services/text/jinja/error.h"

namespace lockstep::jinja {
namespace {

Value Cycle(const Call& call) {
  const std::span<const Value> choices = call.arguments.positional;
  if (choices.empty()) Fail("'cycle' needs something to cycle through");
  return choices[call.self.AsInteger() % choices.size()];
}

}  // namespace

Loop::Loop(Context& context, const For& node, const Scope& outer)
    : context_(context),
      node_(node),
      source_(Iterate(context, Evaluate(context, node.source, outer))),
      condition_scope_(context, &outer),
      passed_(&context) {}

std::optional<Value> Loop::Next() {
  if (!Has(visited_ + 1)) return std::nullopt;
  return ItemAt(visited_++);
}

Value Loop::Attribute(std::string_view name) {
  if (name == "index0") return Count(visited_ - 1);
  if (name == "index") return Count(visited_);
  if (name == "first") return visited_ == 1;
  if (name == "last") return !Has(visited_ + 1);
  if (name == "length") return Count(Size());
  if (name == "revindex0") return Count(Size() - visited_);
  if (name == "revindex") return Count(Size() - visited_ + 1);
  if (name == "previtem" && visited_ > 1) return ItemAt(visited_ - 2);
  if (name == "nextitem" && Has(visited_ + 1)) return ItemAt(visited_);
  if (name == "depth0") return 0;
  if (name == "depth") return 1;
  if (name == "cycle")
    return MakeCallable(context_, {name, Cycle}, Count(visited_ - 1));
  if (name == "changed") Fail("'loop.changed' is not supported");
  return Undefined{name};
}

Value Loop::Call(const Arguments& /*arguments*/) {
  Fail("a recursive loop is not supported");
}

bool Loop::Has(size_t count) {
  if (!node_.condition) return count <= source_.size();
  while (passed_.size() < count && tried_ < source_.size()) {
    const Value item = source_[tried_++];
    Assign(context_, node_.target, item, condition_scope_);
    if (Evaluate(context_, *node_.condition, condition_scope_).IsTrue())
      passed_.push_back(item);
  }
  return count <= passed_.size();
}

size_t Loop::Size() {
  return Has(source_.size()) ? source_.size() : passed_.size();
}

Value Loop::ItemAt(size_t index) const {
  return node_.condition ? passed_[index] : source_[index];
}

}  // namespace lockstep::jinja
