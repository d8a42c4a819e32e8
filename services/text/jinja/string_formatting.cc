// The two formatting languages that strings.h declares.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "services/text/jinja/error.h"
#include "services/text/jinja/printing.h"
#include "services/text/jinja/strings.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// Removes the leading run of `characters` from `text` and returns it.
std::string_view TakeRun(std::string_view& text, std::string_view characters) {
  const std::string_view run =
      text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

int TakeNumber(std::string_view& text) {
  const std::string_view digits = TakeRun(text, "0123456789");
  if (digits.size() > 3) Fail("a format number above 999 is not supported");
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

// What follows a '%', such as "-8.2f".
struct Conversion {
  std::string_view flags;
  int width = 0;
  int precision = -1;
  char type = 0;
};

Conversion TakeConversion(std::string_view& format) {
  Conversion conversion;
  conversion.flags = TakeRun(format, "-0");
  conversion.width = TakeNumber(format);
  if (format.starts_with('.')) {
    format.remove_prefix(1);
    conversion.precision = TakeNumber(format);
  }
  if (format.empty()) Fail("a format ends after '%%'");
  conversion.type = PopFront(format).front();
  return conversion;
}

std::string_view Convert(Context& context, const Conversion& conversion,
                         const Value& value) {
  const int precision = conversion.precision;
  if (conversion.type == 's' || conversion.type == 'r') {
    const std::string_view text =
        conversion.type == 's' ? Str(context, value) : Repr(context, value);
    return precision < 0 ? text
                         : text.substr(0, CharacterOffset(text, precision));
  }
  if ((conversion.type == 'd' || conversion.type == 'i') && precision < 0) {
    return Repr(context, value.AsInteger());
  }
  if (conversion.type == 'f' && std::isfinite(value.AsDouble())) {
    return context.NewText(absl::StrFormat(
        "%.*f", precision < 0 ? 6 : precision, value.AsDouble()));
  }
  Fail("this format is not supported; %%s, %%r, %%d and %%f are");
}

void AppendPadded(std::string_view text, const Conversion& conversion,
                  Text& out) {
  const size_t width = conversion.width;
  const size_t padding = width - std::min(width, CountCharacters(text));
  const bool numeric = conversion.type != 's' && conversion.type != 'r';
  if (conversion.flags.find('-') != kAbsent) {
    out.append(text).append(padding, ' ');
  } else if (numeric && !conversion.flags.empty()) {
    out.append(TakeRun(text, "-")).append(padding, '0').append(text);
  } else {
    out.append(padding, ' ').append(text);
  }
}

Value TakeMappedArgument(std::string_view& format, const Value& arguments) {
  const size_t close = format.find(')');
  if (close == kAbsent) Fail("a format lacks ')'");
  if (!arguments.Is<const Dict*>()) FailOnType(arguments, "a dict to format");
  const std::string_view key = format.substr(1, close - 1);
  format.remove_prefix(close + 1);
  const std::optional<Value> value = arguments.As<const Dict*>()->Find(key);
  if (!value) Fail("a format lacks the argument '%.100s'", key);
  return *value;
}

// The argument that "{field}" names. `next` counts the empty fields.
Value FieldValue(std::string_view field, const Arguments& arguments,
                 size_t& next) {
  if (field.find_first_of(":!.[{") != kAbsent) {
    Fail("the format field {%.100s} is not supported", field);
  }
  if (field.find_first_not_of("0123456789") == kAbsent) {
    std::string_view digits = field;
    const size_t position = field.empty() ? next++ : TakeNumber(digits);
    if (position < arguments.positional.size())
      return arguments.positional[position];
  }
  const auto keyword =
      std::ranges::find(arguments.keywords, field, &Keyword::name);
  if (keyword == arguments.keywords.end())
    Fail("a format lacks the argument {%.100s}", field);
  return keyword->value;
}

}  // namespace

std::string_view PercentFormat(Context& context, std::string_view format,
                               const Value& arguments) {
  const bool tuple =
      arguments.Is<const Sequence*>() &&
      arguments.As<const Sequence*>()->kind() == Sequence::Kind::kTuple;
  const Sequence values =
      tuple ? *arguments.As<const Sequence*>()
            : Sequence({&arguments, 1}, Sequence::Kind::kTuple);
  size_t used = 0;
  Text& out = context.NewText();
  context.Scan(format);
  for (size_t at = format.find('%'); at != kAbsent; at = format.find('%')) {
    context.Step();
    out += format.substr(0, at);
    format.remove_prefix(at + 1);
    if (format.starts_with('%')) {
      out += PopFront(format);
      continue;
    }
    const bool mapped = format.starts_with('(');
    if (!mapped && used == values.size())
      Fail("a format has too few arguments");
    const Value value =
        mapped ? TakeMappedArgument(format, arguments) : values[used++];
    const Conversion conversion = TakeConversion(format);
    AppendPadded(Convert(context, conversion, value), conversion, out);
  }
  // Python lets anything with items but a tuple or a string go unused.
  const bool mapping =
      !tuple && (arguments.Is<const Dict*>() || arguments.Is<Undefined>() ||
                 (arguments.Is<const Sequence*>() &&
                  arguments.As<const Sequence*>()->indexable()));
  if (used < values.size() && !mapping) Fail("a format has too many arguments");
  return out += format;
}

std::string_view BraceFormat(Context& context, std::string_view format,
                             const Arguments& arguments) {
  Text& out = context.NewText();
  size_t next = 0;
  for (size_t at = format.find_first_of("{}"); at != kAbsent;
       at = format.find_first_of("{}")) {
    context.Step(1 + arguments.keywords.size());
    out += format.substr(0, at);
    const char brace = format[at];
    format.remove_prefix(at + 1);
    if (format.starts_with(brace)) {
      out += PopFront(format);
      continue;
    }
    const size_t close = format.find('}');
    if (brace == '}' || close == kAbsent)
      Fail("a format has a single '%c'", brace);
    out += Str(context, FieldValue(format.substr(0, close), arguments, next));
    format.remove_prefix(close + 1);
  }
  return out += format;
}

}  // namespace lockstep::jinja
