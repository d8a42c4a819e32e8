#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_STRINGS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_STRINGS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "services/text/jinja/arguments.h"
#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// Python's string algorithms. Results view the input where they can.

// The byte offset of the first or last `needle`, or npos.
size_t Find(std::string_view text, std::string_view needle);
size_t FindLast(Context& context, std::string_view text,
                std::string_view needle);

enum class Side { kLeft, kRight, kBoth };

// Strips white space unless `characters` is given.
std::string_view Strip(Context& context, std::string_view text,
                       const std::optional<Value>& characters, Side side);

// Splits from one side, at runs of white space unless `separator` is given. A
// negative `limit`, here and in Replace(), means none.
std::span<const Value> Split(Context& context, std::string_view text,
                             const std::optional<Value>& separator,
                             int64_t limit, Side from);
std::span<const Value> SplitLines(Context& context, std::string_view text,
                                  bool keep_ends);
std::string_view Replace(Context& context, std::string_view text,
                         std::string_view from, std::string_view to,
                         int64_t limit);
std::string_view Repeat(Context& context, std::string_view text, int64_t count);

// `format % arguments`, where `arguments` is a tuple, a dict or one value.
std::string_view PercentFormat(Context& context, std::string_view format,
                               const Value& arguments);
// `format.format(...)`.
std::string_view BraceFormat(Context& context, std::string_view format,
                             const Arguments& arguments);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_STRINGS_H_
