#ifndef LOCKSTEP_MODELS_TOKENIZER_NEW_CHARACTERS_H_
#define LOCKSTEP_MODELS_TOKENIZER_NEW_CHARACTERS_H_

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::tokenization {

// `tokenizers` splits text by Unicode 16, where the distribution's PCRE2 may
// know only 14. So a newer character is classified as its stand-in: an older
// one nearby, of the same general category and the same length in UTF-8.

// `code` itself unless it is new.
char32_t StandIn(char32_t code);

// Nothing if `text` has no new character.
std::optional<std::string> WithStandIns(std::string_view text);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_NEW_CHARACTERS_H_
