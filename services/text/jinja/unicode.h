#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_UNICODE_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_UNICODE_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "services/text/jinja/context.h"

namespace lockstep::jinja {

inline constexpr size_t kAbsent = std::string_view::npos;

// Python's view of UTF-8 text. A character is a byte and the continuation bytes
// after it, so malformed text passes through whole.

// Each removes one character from `text`, which is not empty, and returns it.
std::string_view PopFront(std::string_view& text);
std::string_view PopBack(std::string_view& text);

size_t CountCharacters(std::string_view text);
// The byte at which character `index` starts, or the size if there is none.
size_t CharacterOffset(std::string_view text, size_t index);

// U+FFFD if `character` is malformed.
char32_t Decode(std::string_view character);
std::string Encode(char32_t code);

// The properties of Python's str.isspace() and its like.
bool IsSpace(char32_t code);
bool IsLineBreak(char32_t code);
bool IsPrintable(char32_t code);
bool IsLetter(char32_t code);
bool IsDecimal(char32_t code);
bool IsDigit(char32_t code);  // Fails where utf8proc cannot tell.
bool IsAlphanumeric(char32_t code);
bool IsLowercase(char32_t code);
bool IsUppercase(char32_t code);
bool IsCased(char32_t code);

std::string_view StripLeadingSpace(std::string_view text);
std::string_view StripTrailingSpace(std::string_view text);

// Python's str.lower(), upper(), capitalize() and title().
std::string_view Lower(Context& context, std::string_view text);
std::string_view Upper(Context& context, std::string_view text);
std::string_view Capitalize(Context& context, std::string_view text);
std::string_view Title(Context& context, std::string_view text);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_UNICODE_H_
