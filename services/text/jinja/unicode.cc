#include "services/text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "services/text/jinja/error.h"

namespace lockstep::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool IsContinuation(char byte) {
  return (static_cast<uint8_t>(byte) & 0xC0) == 0x80;
}

int32_t Signed(char32_t code) { return static_cast<int32_t>(code); }

utf8proc_category_t Category(char32_t code) {
  return utf8proc_category(Signed(code));
}

// Appends `mapped`, leaving a character that it does not change as it was.
void AppendMapped(std::string_view character, int32_t mapped, Text& out) {
  if (mapped == Signed(Decode(character))) {
    out += character;
  } else {
    out += Encode(static_cast<char32_t>(mapped));
  }
}

// utf8proc maps case one to one. The letters whose capital is several letters,
// such as "ß", are those that fold to several.
struct Folded {
  std::array<int32_t, 4> codes = {};
  ptrdiff_t size = 0;
};

Folded Fold(char32_t code) {
  Folded folded;
  if (code < 0x80 || IsUppercase(code)) return folded;
  folded.size = utf8proc_decompose_char(Signed(code), folded.codes.data(),
                                        std::ssize(folded.codes),
                                        UTF8PROC_CASEFOLD, nullptr);
  return folded;
}

// Whether the next character that `pop` yields, marks aside, has case.
bool TouchesCased(std::string_view text,
                  std::string_view (*pop)(std::string_view&)) {
  while (!text.empty()) {
    const char32_t code = Decode(pop(text));
    const utf8proc_category_t category = Category(code);
    const bool ignorable =
        category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
        category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
        category == UTF8PROC_CATEGORY_SK ||
        std::u32string_view(U"'.:·‘’").find(code) != std::u32string_view::npos;
    if (!ignorable) return IsCased(code);
  }
  return false;
}

// `character` lies within `text`, which decides the form of a sigma.
void AppendLower(std::string_view character, std::string_view text, Text& out) {
  const auto start = static_cast<size_t>(character.data() - text.data());
  if (character == "İ") {
    out += "i\u0307";
  } else if (character == "Σ" && TouchesCased(text.substr(0, start), PopBack) &&
             !TouchesCased(text.substr(start + character.size()), PopFront)) {
    out += "ς";
  } else {
    AppendMapped(character, utf8proc_tolower(Signed(Decode(character))), out);
  }
}

void AppendTitle(std::string_view character, Text& out) {
  const char32_t code = Decode(character);
  if (Fold(code).size > 1)
    Fail("title case of '%s' is not supported", character);
  AppendMapped(character, utf8proc_totitle(Signed(code)), out);
}

}  // namespace

std::string_view PopFront(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && IsContinuation(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view PopBack(std::string_view& text) {
  size_t start = text.size() - 1;
  while (start > 0 && IsContinuation(text[start])) --start;
  const std::string_view character = text.substr(start);
  text.remove_suffix(character.size());
  return character;
}

size_t CountCharacters(std::string_view text) {
  if (text.empty()) return 0;
  return text.size() -
         std::count_if(text.begin() + 1, text.end(), IsContinuation);
}

size_t CharacterOffset(std::string_view text, size_t index) {
  std::string_view rest = text;
  for (; index > 0 && !rest.empty(); --index) PopFront(rest);
  return text.size() - rest.size();
}

char32_t Decode(std::string_view character) {
  int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()),
                       std::ssize(character), &code);
  return size == std::ssize(character) ? static_cast<char32_t>(code)
                                       : kReplacement;
}

std::string Encode(char32_t code) {
  std::array<uint8_t, 4> bytes = {};
  const auto size = utf8proc_encode_char(Signed(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool IsSpace(char32_t code) {
  return IsLineBreak(code) || code == '\t' || code == 0x1F ||
         Category(code) == UTF8PROC_CATEGORY_ZS;
}

bool IsLineBreak(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) ||
         code == 0x85 || code == 0x2028 || code == 0x2029;
}

bool IsPrintable(char32_t code) {
  // Separators and controls end utf8proc's list of categories.
  const utf8proc_category_t category = Category(code);
  return code == ' ' ||
         (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

bool IsLetter(char32_t code) {
  const utf8proc_category_t category = Category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool IsDecimal(char32_t code) { return Category(code) == UTF8PROC_CATEGORY_ND; }

bool IsDigit(char32_t code) {
  if (Category(code) == UTF8PROC_CATEGORY_NO)
    Fail("isdigit of '%s' is not supported", Encode(code));
  return IsDecimal(code);
}

bool IsAlphanumeric(char32_t code) {
  const utf8proc_category_t category = Category(code);
  return IsLetter(code) ||
         (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

bool IsLowercase(char32_t code) {
  return Category(code) == UTF8PROC_CATEGORY_LL;
}
bool IsUppercase(char32_t code) {
  return Category(code) == UTF8PROC_CATEGORY_LU;
}

bool IsCased(char32_t code) {
  return IsLowercase(code) || IsUppercase(code) ||
         Category(code) == UTF8PROC_CATEGORY_LT;
}

std::string_view StripLeadingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsSpace(Decode(PopFront(rest)))) text = rest;
  return text;
}

std::string_view StripTrailingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsSpace(Decode(PopBack(rest)))) text = rest;
  return text;
}

std::string_view Lower(Context& context, std::string_view text) {
  Text& out = context.NewText();
  for (std::string_view rest = context.Scan(text); !rest.empty();) {
    AppendLower(PopFront(rest), text, out);
  }
  return out;
}

std::string_view Upper(Context& context, std::string_view text) {
  Text& out = context.NewText();
  for (std::string_view rest = context.Scan(text); !rest.empty();) {
    const std::string_view character = PopFront(rest);
    const char32_t code = Decode(character);
    if (const Folded folded = Fold(code); folded.size > 1) {
      for (const int32_t part : std::span(folded.codes).first(folded.size)) {
        out += Encode(static_cast<char32_t>(utf8proc_toupper(part)));
      }
    } else {
      AppendMapped(character, utf8proc_toupper(Signed(code)), out);
    }
  }
  return out;
}

std::string_view Capitalize(Context& context, std::string_view text) {
  Text& out = context.NewText();
  std::string_view rest = context.Scan(text);
  if (!rest.empty()) AppendTitle(PopFront(rest), out);
  while (!rest.empty()) AppendLower(PopFront(rest), text, out);
  return out;
}

std::string_view Title(Context& context, std::string_view text) {
  Text& out = context.NewText();
  bool in_word = false;
  for (std::string_view rest = context.Scan(text); !rest.empty();) {
    const std::string_view character = PopFront(rest);
    if (in_word) {
      AppendLower(character, text, out);
    } else {
      AppendTitle(character, out);
    }
    in_word = IsCased(Decode(character));
  }
  return out;
}

}  // namespace lockstep::jinja
