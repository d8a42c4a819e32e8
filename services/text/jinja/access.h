#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_ACCESS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_ACCESS_H_

#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// `owner.name` prefers a method to an item, and `owner[key]` an item to a
// method. What is missing is undefined, but an undefined owner is an error.
Value GetAttribute(Context& context, const Value& owner, std::string_view name);
Value GetItem(Context& context, const Value& owner, const Value& key);

// `owner[start:stop:step]`, with None for a part that is left out.
Value GetSlice(Context& context, const Value& owner, const Value& start,
               const Value& stop, const Value& step);

// Follows the `attribute` argument of a filter, such as "function.name". A
// `fallback` stands in for each part that is undefined.
Value GetPath(Context& context, const Value& owner, const Value& path,
              const Value& fallback = {});

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_ACCESS_H_
