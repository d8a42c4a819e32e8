#include "services/text/jinja/printing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>

#include "services/text/jinja/error.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// The shortest digits that read back as `number`, in Python's choice of
// notation.
void AppendFloat(double number, Text& out) {
  if (std::isnan(number)) {
    out += "nan";
    return;
  }
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer = {};
  const char* end =
      std::to_chars(
          buffer.data(), buffer.data() + buffer.size(), number,
          fixed ? std::chars_format::fixed : std::chars_format::scientific)
          .ptr;
  const std::string_view digits(buffer.data(), end);
  out += digits;
  if (fixed && digits.find('.') == std::string_view::npos) out += ".0";
}

// Appends `code` as a backslash and its letter, if it is among `codes`.
bool AppendShortEscape(char32_t code, std::u32string_view codes,
                       std::string_view letters, Text& out) {
  const size_t position = codes.find(code);
  if (position == std::u32string_view::npos) return false;
  out += '\\';
  out += letters[position];
  return true;
}

void AppendQuoted(std::string_view text, Text& out) {
  const char quote =
      text.find('\'') != kAbsent && text.find('"') == kAbsent ? '"' : '\'';
  out += quote;
  while (!text.empty()) {
    const std::string_view character = PopFront(text);
    const uint32_t code = Decode(character);
    if (AppendShortEscape(code, U"\\\n\r\t", "\\nrt", out)) continue;
    if (character[0] == quote) out += '\\';
    if (IsPrintable(code)) {
      out += character;
    } else if (code <= 0xFF) {
      out += absl::StrFormat("\\x%02x", code);
    } else if (code <= 0xFFFF) {
      out += absl::StrFormat("\\u%04x", code);
    } else {
      out += absl::StrFormat("\\U%08x", code);
    }
  }
  out += quote;
}

void AppendRepr(Context& context, const Value& value, Text& out);

void AppendSequence(Context& context, const Value& value, Text& out) {
  const Sequence& items = *value.As<const Sequence*>();
  if (items.kind() == Sequence::Kind::kRange)
    Fail("printing a range is not supported");
  const bool tuple = items.kind() == Sequence::Kind::kTuple;
  if (!items.indexable()) out.append(value.TypeName()) += '(';
  out += tuple ? '(' : '[';
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += ", ";
    AppendRepr(context, items[i], out);
  }
  if (tuple && items.size() == 1) out += ',';
  out += tuple ? ')' : ']';
  if (!items.indexable()) out += ')';
}

void AppendDict(Context& context, const Dict& dict, Text& out) {
  out += '{';
  for (size_t i = 0; i < dict.size(); ++i) {
    if (i > 0) out += ", ";
    AppendRepr(context, dict.keys()[i], out);
    out += ": ";
    AppendRepr(context, dict.values()[i], out);
  }
  out += '}';
}

void AppendRepr(Context& context, const Value& value, Text& out) {
  const Context::Nested nested(context);
  if (value.Is<Undefined>() || value.Is<None>()) {
    out += value.TypeName();
  } else if (value.Is<bool>()) {
    out += value.As<bool>() ? "True" : "False";
  } else if (value.Is<int64_t>()) {
    out += std::to_string(value.As<int64_t>());
  } else if (value.Is<HugeInt>()) {
    out += std::to_string(value.As<HugeInt>().value);
  } else if (value.Is<double>()) {
    AppendFloat(value.As<double>(), out);
  } else if (value.Is<std::string_view>()) {
    AppendQuoted(value.AsString(), out);
  } else if (value.Is<Markup>()) {
    AppendQuoted(value.AsString(), out += "Markup(");
    out += ')';
  } else if (value.Is<const Sequence*>()) {
    AppendSequence(context, value, out);
  } else if (value.Is<const Dict*>()) {
    AppendDict(context, *value.As<const Dict*>(), out);
  } else if (value.Is<Namespace*>()) {
    AppendDict(context, value.As<Namespace*>()->attributes,
               out += "<Namespace ");
    out += '>';
  } else {
    Fail("printing a %s is not supported", value.TypeName());
  }
}

class JsonWriter {
 public:
  JsonWriter(Context& context, const JsonStyle& style, Text& out)
      : context_(context), style_(style), out_(out) {}

  void Write(const Value& value) {
    const Context::Nested nested(context_);
    if (value.IsString()) {
      WriteString(value.AsString());
    } else if (value.Is<const Dict*>()) {
      WriteObject(*value.As<const Dict*>());
    } else if (value.Is<const Sequence*>() &&
               value.As<const Sequence*>()->kind() <= Sequence::Kind::kTuple) {
      const Sequence& items = *value.As<const Sequence*>();
      WriteItems("[]", items.size(), [&](size_t i) { Write(items[i]); });
    } else {
      out_ += Scalar(value);
    }
  }

 private:
  std::string_view Scalar(const Value& value) {
    if (value.Is<None>()) return "null";
    if (value.Is<bool>()) return value.As<bool>() ? "true" : "false";
    if (!value.IsNumber()) FailOnType(value, "a value that JSON can hold");
    const double number = value.AsDouble();
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
    return Repr(context_, value);
  }

  void WriteString(std::string_view text) {
    out_ += '"';
    while (!text.empty()) {
      const std::string_view character = PopFront(text);
      const uint32_t code = Decode(character);
      if (AppendShortEscape(code, U"\"\\\b\f\n\r\t", "\"\\bfnrt", out_))
        continue;
      if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) {
        out_ += character;
      } else if (code <= 0xFFFF) {
        out_ += absl::StrFormat("\\u%04x", code);
      } else {
        out_ +=
            absl::StrFormat("\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10),
                            0xDC00 + (code & 0x3FF));
      }
    }
    out_ += '"';
  }

  void WriteObject(const Dict& dict) {
    std::vector<size_t> order(dict.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = i;
    if (style_.sort_keys) {
      std::ranges::stable_sort(order, [&](size_t a, size_t b) {
        return std::is_lt(Compare(context_, dict.keys()[a], dict.keys()[b]));
      });
    }
    WriteItems("{}", dict.size(), [&](size_t i) {
      const Value& key = dict.keys()[order[i]];
      WriteString(key.IsString() ? key.AsString() : Scalar(key));
      out_ += style_.key_separator;
      Write(dict.values()[order[i]]);
    });
  }

  template <typename WriteItem>
  void WriteItems(std::string_view brackets, size_t count,
                  const WriteItem& write_item) {
    out_ += brackets.front();
    ++level_;
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out_ += style_.item_separator;
      StartLine();
      write_item(i);
    }
    --level_;
    if (count > 0) StartLine();
    out_ += brackets.back();
  }

  void StartLine() {
    if (!style_.indent) return;
    context_.Step(level_);
    out_ += '\n';
    for (size_t i = 0; i < level_; ++i) out_ += *style_.indent;
  }

  Context& context_;
  const JsonStyle& style_;
  Text& out_;
  size_t level_ = 0;
};

}  // namespace

std::string_view Str(Context& context, const Value& value) {
  if (value.IsString()) return value.AsString();
  return value.Is<Undefined>() ? "" : Repr(context, value);
}

std::string_view Repr(Context& context, const Value& value) {
  Text& out = context.NewText();
  AppendRepr(context, value, out);
  return out;
}

std::string_view ToJson(Context& context, const Value& value,
                        const JsonStyle& style) {
  Text& out = context.NewText();
  JsonWriter(context, style, out).Write(value);
  return out;
}

Markup EscapeHtml(Context& context, const Value& value) {
  static constexpr std::string_view kSpecial = "&<>'\"";
  static constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&#39;",
                                           "&#34;"};
  if (value.Is<Markup>()) return value.As<Markup>();
  Text& out = context.NewText();
  for (const char byte : Str(context, value)) {
    if (const size_t i = kSpecial.find(byte); i != std::string_view::npos) {
      out += kEntities[i];
    } else {
      out += byte;
    }
  }
  return {out};
}

}  // namespace lockstep::jinja
