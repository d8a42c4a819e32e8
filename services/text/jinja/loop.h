#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_LOOP_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_LOOP_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/evaluator.h"
#include "services/text/jinja/syntax.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// The state of one `for`, which its body sees as `loop`.
//
// As in Jinja, the loop's condition is tried on an item only when the item, or
// `loop.last` or the like, is needed: it may read what the body has set.
class Loop final : public Object {
 public:
  Loop(Context& context, const For& node, const Scope& outer);

  // Moves to the next item, if there is one.
  std::optional<Value> Next();

  Value Attribute(std::string_view name) override;
  Value Call(const Arguments& arguments) override;

 private:
  // Whether at least `count` items pass the condition.
  bool Has(size_t count);
  size_t Size();
  Value ItemAt(size_t index) const;

  Context& context_;
  const For& node_;
  Sequence source_;
  Scope condition_scope_;
  Items passed_;  // Unused without a condition.
  size_t tried_ = 0;
  size_t visited_ = 0;  // Includes the current item.
};

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_LOOP_H_
