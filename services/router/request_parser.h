#ifndef LOCKSTEP_SERVICES_ROUTER_REQUEST_PARSER_H_
#define LOCKSTEP_SERVICES_ROUTER_REQUEST_PARSER_H_

#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "services/front/front_options.h"

namespace lockstep {

// Parses a request of lockstep.v1, unless one of its lists is past a limit. It
// counts them in the bytes: an empty element is 2 bytes there and over 100 once
// parsed, so 8 MiB of them would take half a gigabyte. Compressed bytes are
// inflated only as far as the limit of a request.
absl::Status ParseRequest(std::string_view bytes, const ServerLimits& limits,
                          google::protobuf::Message& request);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REQUEST_PARSER_H_
