#include "services/text/jinja/arguments.h"

#include <algorithm>

#include "services/text/jinja/error.h"
#include "services/text/jinja/printing.h"

namespace lockstep::jinja {
namespace {

class Callable final : public Object {
 public:
  Callable(Context& context, const Builtin& builtin, const Value& self)
      : context_(context), builtin_(builtin), self_(self) {}

  Value Call(const Arguments& arguments) override {
    return builtin_.function({context_, builtin_.name, self_, arguments});
  }

 private:
  Context& context_;
  Builtin builtin_;
  Value self_;
};

}  // namespace

void BindArguments(std::string_view function, const Arguments& arguments,
                   std::span<const std::string_view> parameters,
                   size_t required, std::span<std::optional<Value>> slots) {
  if (arguments.positional.size() > parameters.size()) {
    Fail("'%s' takes at most %d arguments", function, parameters.size());
  }
  std::ranges::copy(arguments.positional, slots.begin());
  for (const Keyword& keyword : arguments.keywords) {
    const auto i = static_cast<size_t>(
        std::ranges::find(parameters, keyword.name) - parameters.begin());
    if (i == parameters.size())
      Fail("'%s' has no argument '%s'", function, keyword.name);
    if (slots[i]) Fail("'%s' got '%s' twice", function, keyword.name);
    slots[i] = keyword.value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!slots[i]) Fail("'%s' lacks argument %d", function, i + 1);
  }
}

std::string_view Call::SelfText() const {
  // Markup's own methods escape their arguments, each in its own way.
  if (self.Is<Markup>())
    Fail("'%s' after 'safe' or 'escape' is not supported", name);
  return context.Scan(Str(context, self));
}

Sequence Call::SelfItems() const {
  const Sequence items = Iterate(context, self);
  context.Step(items.size());
  return items;
}

const Builtin* FindBuiltin(std::span<const Builtin> table,
                           std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value MakeCallable(Context& context, const Builtin& builtin,
                   const Value& self) {
  return &context.New<Callable>(context, builtin, self);
}

}  // namespace lockstep::jinja
