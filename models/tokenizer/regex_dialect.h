#ifndef LOCKSTEP_MODELS_TOKENIZER_REGEX_DIALECT_H_
#define LOCKSTEP_MODELS_TOKENIZER_REGEX_DIALECT_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace lockstep::tokenization {

// tokenizer.json holds regular expressions for Oniguruma. Returns one that
// means the same to PCRE2 in UTF, UCP and multiline mode, or Unimplemented.
// `is_script` tells the names of scripts from those of other properties.
absl::StatusOr<std::string> OnigurumaToPcre2(
    std::string_view regex,
    absl::FunctionRef<bool(std::string_view)> is_script);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_REGEX_DIALECT_H_
