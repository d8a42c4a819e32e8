// The filters that take a string, a number or any one value.

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/operators.h"
#include "services/text/jinja/printing.h"
#include "services/text/jinja/strings.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

Value Default(const Call& call) {
  const auto [fallback, if_false] = call.Bind(0, "default_value", "boolean");
  const bool replace =
      call.self.Is<Undefined>() || (IsTrue(if_false) && !call.self.IsTrue());
  return replace ? fallback.value_or("") : call.self;
}

Value String(const Call& call) {
  call.TakeNoArguments();
  return call.self.IsString() ? call.self : Value(Str(call.context, call.self));
}

Value Safe(const Call& call) { return Markup{String(call).AsString()}; }

Value Escape(const Call& call) {
  call.TakeNoArguments();
  return EscapeHtml(call.context, call.self);
}

// Unlike str.title(), it starts a word only after a space, dash or opening
// bracket.
std::string_view TitleWords(Context& context, std::string_view text) {
  const auto starts_word = [](std::string_view character) {
    return IsSpace(Decode(character)) ||
           Find("-({[<", character) != std::string_view::npos;
  };
  Text& out = context.NewText();
  while (!text.empty()) {
    const std::string_view initial = PopFront(text);
    out += Upper(context, initial);
    if (starts_word(initial)) continue;
    const std::string_view tail = text;
    for (std::string_view rest = text;
         !rest.empty() && !starts_word(PopFront(rest));)
      text = rest;
    out += Lower(context, tail.substr(0, tail.size() - text.size()));
  }
  return out;
}

Value Trim(const Call& call) {
  const auto [characters] = call.Bind(0, "chars");
  const std::string_view text =
      Strip(call.context, call.context.Scan(Str(call.context, call.self)),
            characters, Side::kBoth);
  return call.self.Is<Markup>() ? Value(Markup{text}) : Value(text);
}

Value ReplaceFilter(const Call& call) {
  const auto [from, to, limit] = call.Bind(2, "old", "new", "count");
  Context& context = call.context;
  return Replace(context, context.Scan(Str(context, call.self)),
                 Str(context, *from), Str(context, *to),
                 IsGiven(limit) ? limit->AsInteger() : -1);
}

// An indent is given as itself or as a number of spaces.
std::string_view Indentation(Context& context, const Value& width) {
  return width.IsString() ? width.AsString()
                          : Repeat(context, " ", width.AsInteger());
}

Value Indent(const Call& call) {
  const auto [width, first, blank] = call.Bind(0, "width", "first", "blank");
  Context& context = call.context;
  if (!call.self.IsString()) FailOnType(call.self, "a string to indent");
  const std::string_view indentation = Indentation(context, width.value_or(4));
  const auto lines =
      SplitLines(context, context.Concat(call.SelfText(), "\n"), false);
  Text& out = context.NewText();
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i].AsString();
    if (i > 0) out += '\n';
    if (i == 0 ? IsTrue(first) : !line.empty() || IsTrue(blank))
      out += indentation;
    out += line;
  }
  return out;
}

Value Format(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  if (keywords.empty()) {
    return PercentFormat(
        call.context, call.SelfText(),
        MakeSequence(call.context, positional, Sequence::Kind::kTuple));
  }
  if (!positional.empty())
    Fail("'format' takes positions or keywords, not both");
  Dict& named = NewDict(call.context);
  for (const Keyword& keyword : keywords)
    named.Set(keyword.name, keyword.value);
  return PercentFormat(call.context, call.SelfText(), &named);
}

// transformers replaces Jinja's own tojson, which escapes HTML, with
// json.dumps.
Value ToJsonFilter(const Call& call) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      call.Bind(0, "ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style = {.ensure_ascii = IsTrue(ensure_ascii),
                     .sort_keys = IsTrue(sort_keys)};
  if (IsGiven(indent)) {
    style.indent = Indentation(call.context, *indent);
    style.item_separator = ",";
  }
  if (IsGiven(separators)) {
    const Sequence pair = Iterate(call.context, *separators);
    if (pair.size() != 2) Fail("'tojson' takes two separators");
    style.item_separator = pair[0].AsString();
    style.key_separator = pair[1].AsString();
  }
  return ToJson(call.context, call.self, style);
}

// Reads the whole of `text` as Python's int() or float() would.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  text = StripTrailingSpace(StripLeadingSpace(text));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string plain;
  bool after_digit = false;
  while (!text.empty()) {
    const std::string_view character = PopFront(text);
    const bool before_digit = !text.empty() && text[0] >= '0' && text[0] <= '9';
    if (character != "_" || !after_digit || !before_digit) plain += character;
    after_digit = IsDecimal(Decode(character));
    if (after_digit && character.size() > 1)
      Fail("digits outside ASCII are not supported");
  }
  Number number = 0;
  const char* end = plain.data() + plain.size();
  const auto [stop, error] = std::from_chars(plain.data(), end, number);
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) Fail("a number past 64 bits is not supported");
  return number;
}

std::optional<double> SelfAsFloat(const Call& call) {
  if (call.self.Is<Undefined>()) FailOnType(call.self, "a number");
  if (call.self.IsNumber()) return call.self.AsDouble();
  if (!call.self.IsString()) return std::nullopt;
  return ParseNumber<double>(call.context.Scan(call.self.AsString()));
}

Value Float(const Call& call) {
  const auto [fallback] = call.Bind(0, "default");
  const std::optional<double> number = SelfAsFloat(call);
  return number ? Value(*number) : fallback.value_or(0.0);
}

Value Int(const Call& call) {
  const auto [fallback] = call.Bind(0, "default");
  if (call.self.IsInteger()) return call.self.AsInteger();
  if (call.self.IsString()) {
    const auto integer =
        ParseNumber<int64_t>(call.context.Scan(call.self.AsString()));
    if (integer) return *integer;
  }
  const std::optional<double> number = SelfAsFloat(call);
  if (!number || !std::isfinite(*number)) return fallback.value_or(0);
  if (std::abs(*number) >= 0x1p63)
    Fail("an integer past 64 bits is not supported");
  return static_cast<int64_t>(*number);
}

Value Abs(const Call& call) {
  call.TakeNoArguments();
  return std::signbit(call.self.AsDouble()) ? Negate(call.self)
                                            : UnaryPlus(call.self);
}

Value Round(const Call& call) {
  const auto [precision, method_argument] = call.Bind(0, "precision", "method");
  const int64_t digits = precision.value_or(0).AsInteger();
  const std::string_view method = method_argument.value_or("common").AsString();
  if (digits < 0 || digits > std::numeric_limits<double>::digits10) {
    Fail("rounding to %d digits is not supported", digits);
  }
  const double number = call.self.AsDouble();
  if (method == "common") {
    if (!call.self.Is<double>()) return call.self.AsInteger();
    // Printing rounds the exact value, half to even, as Python's round() does.
    return ParseNumber<double>(
               absl::StrFormat("%.*f", static_cast<int>(digits), number))
        .value_or(number);
  }
  if (method != "ceil" && method != "floor")
    Fail("'round' takes common, ceil or floor");
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double whole =
      method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale);
  return whole == 0 ? 0.0 : whole / scale;
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"abs", Abs},
    {"capitalize", ChangeCase<Capitalize>},
    {"d", Default},
    {"default", Default},
    {"e", Escape},
    {"escape", Escape},
    {"float", Float},
    {"format", Format},
    {"indent", Indent},
    {"int", Int},
    {"lower", ChangeCase<Lower>},
    {"replace", ReplaceFilter},
    {"round", Round},
    {"safe", Safe},
    {"string", String},
    {"title", ChangeCase<TitleWords>},
    {"tojson", ToJsonFilter},
    {"trim", Trim},
    {"upper", ChangeCase<Upper>},
});

}  // namespace

Value ApplyFilter(const Call& call) {
  const Context::Nested nested(call.context);  // `map` can apply `map`.
  const Builtin* filter = FindBuiltin(kFilters, call.name);
  if (filter == nullptr) filter = FindBuiltin(SequenceFilters(), call.name);
  if (filter == nullptr)
    Fail("the filter '%.100s' is not supported", call.name);
  return filter->function(call);
}

}  // namespace lockstep::jinja
