#ifndef LOCKSTEP_MODELS_TOKENIZER_UNICODE_H_
#define LOCKSTEP_MODELS_TOKENIZER_UNICODE_H_

#include <string>
#include <string_view>

#include "models/tokenizer/utf8.h"  // IWYU pragma: export

// What Unicode says of characters. Text is valid UTF-8.
namespace lockstep::tokenization {

// The classes that `tokenizers` uses outside its regular expressions.
bool IsWhiteSpace(char32_t code);
bool IsNumeric(char32_t code);
bool IsPunctuation(char32_t code);
bool IsWordCharacter(char32_t code);

std::string_view WithoutLeadingSpace(std::string_view text);
std::string_view WithoutTrailingSpace(std::string_view text);

// One character at a time, so a final sigma is not told apart.
std::string ToLowercase(std::string_view text);

// NFC is {.compose = true}, NFKD is {.compatibility = true}, and so on.
struct NormalForm {
  bool compatibility = false;
  bool compose = false;
};
std::string ToNormalForm(std::string_view text, NormalForm form);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_UNICODE_H_
