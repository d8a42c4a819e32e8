#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_PRINTING_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_PRINTING_H_

#include <optional>
#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// Python's str() and repr(). They fail where Python would print an address.
std::string_view Str(Context& context, const Value& value);
std::string_view Repr(Context& context, const Value& value);

// The arguments of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

std::string_view ToJson(Context& context, const Value& value,
                        const JsonStyle& style);

// str(value) with HTML's special characters replaced, unless it is Markup.
Markup EscapeHtml(Context& context, const Value& value);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_PRINTING_H_
