#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_ID_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_ID_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace lockstep {

// The HTTP header and the gRPC metadata key, both ways.
inline constexpr const char* kRequestIdHeader = "x-request-id";

// InvalidArgument unless `id` is empty, or safe in a header and a log line.
absl::Status CheckRequestId(std::string_view id);

// The id that a client `offered`, or a random one if that is empty or unsafe.
// A proxy often sets it, so a bad one is no reason to refuse the client.
std::string ChooseRequestId(std::string_view offered);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_ID_H_
