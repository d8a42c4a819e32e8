#ifndef LOCKSTEP_SERVICES_OPENAI_DATA_URL_H_
#define LOCKSTEP_SERVICES_OPENAI_DATA_URL_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::openai {

// The bytes of a `data:` URL in base64, whatever its media type says. Either
// alphabet will do, with or without padding, line breaks and percent escapes.
// An error's message follows the field's name, and quotes nothing.
absl::StatusOr<std::string> DecodeDataUrl(std::string_view url);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_DATA_URL_H_
