#include "models/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/logging.h"
#include "models/tokenizer/new_characters.h"

namespace lockstep::tokenization {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

bool InRange(char32_t code, char32_t low, char32_t high) {
  return code >= low && code <= high;
}

bool InCategories(char32_t code, utf8proc_category_t first,
                  utf8proc_category_t last) {
  const utf8proc_category_t category =
      utf8proc_category(static_cast<utf8proc_int32_t>(StandIn(code)));
  return category >= first && category <= last;
}

// Circled and squared letters: symbols by category, yet alphabetic.
bool IsEnclosedLetter(char32_t code) {
  return InRange(code, 0x24B6, 0x24E9) || InRange(code, 0x1F130, 0x1F149) ||
         InRange(code, 0x1F150, 0x1F169) || InRange(code, 0x1F170, 0x1F189);
}

int CombiningClass(utf8proc_int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

CodePoints Decompose(std::string_view text, bool compatibility) {
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  CodePoints codes;
  codes.reserve(text.size());
  std::array<utf8proc_int32_t, 32> parts{};  // U+FDFA has the most, 18.
  for (size_t offset = 0; offset < text.size();) {
    const Char c = CharAt(text, offset);
    offset += c.size;
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c.code),
                                parts.data(), parts.size(), options, nullptr);
    CHECK(count >= 0 && count <= std::ssize(parts));
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

// utf8proc_map() would do this, but in time quadratic in a run of marks.
void OrderMarks(CodePoints& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run, codes.end(), [](utf8proc_int32_t code) {
      return CombiningClass(code) == 0;
    });
    // Marks of one class keep their order.
    std::multimap<int, utf8proc_int32_t> by_class;
    for (auto mark = run; mark != end; ++mark) {
      by_class.emplace(CombiningClass(*mark), *mark);
    }
    for (const auto& [combining_class, mark] : by_class) *run++ = mark;
    if (run != codes.end()) ++run;
  }
}

void AppendComposed(CodePoints& codes, std::string& text) {
  // utf8proc 2.8 drops this vowel after a syllable. It composes with nothing,
  // so each one starts a new call.
  constexpr utf8proc_int32_t kJungseongOYae = 0x11A7;
  constexpr auto kOptions =
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::find(begin + 1, codes.end(), kJungseongOYae);
    const utf8proc_ssize_t count =
        utf8proc_normalize_utf32(&*begin, end - begin, kOptions);
    for (utf8proc_ssize_t i = 0; i < count; ++i) AppendChar(begin[i], text);
    begin = end;
  }
}

}  // namespace

bool IsWhiteSpace(char32_t code) {
  return InRange(code, '\t', '\r') || code == 0x85 ||
         InCategories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsNumeric(char32_t code) {
  if (code < 0x80) return InRange(code, '0', '9');
  return InCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool IsPunctuation(char32_t code) {
  if (code < 0x80) return absl::ascii_ispunct(code);
  return InCategories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool IsWordCharacter(char32_t code) {
  const bool is_joiner = InRange(code, 0x200C, 0x200D);
  // Letters, marks, decimal digits and letter numbers; then connectors.
  return InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         InCategories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) ||
         is_joiner || IsEnclosedLetter(code);
}

std::string_view WithoutLeadingSpace(std::string_view text) {
  while (!text.empty()) {
    const Char first = CharAt(text, 0);
    if (!IsWhiteSpace(first.code)) break;
    text.remove_prefix(first.size);
  }
  return text;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  while (!text.empty()) {
    const Char last = CharBefore(text, text.size());
    if (!IsWhiteSpace(last.code)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

std::string ToLowercase(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const Char c = CharAt(text, offset);
    offset += c.size;
    AppendChar(utf8proc_tolower(static_cast<utf8proc_int32_t>(c.code)), lower);
    // The one character that lowers to two: a dotted I keeps its dot.
    if (c.code == 0x130) AppendChar(0x307, lower);
  }
  return lower;
}

std::string ToNormalForm(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  CodePoints codes = Decompose(text, form.compatibility);
  OrderMarks(codes);
  std::string normal;
  normal.reserve(text.size());
  if (form.compose) {
    AppendComposed(codes, normal);
  } else {
    for (const utf8proc_int32_t code : codes) AppendChar(code, normal);
  }
  return normal;
}

}  // namespace lockstep::tokenization
