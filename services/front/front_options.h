#ifndef LOCKSTEP_SERVICES_FRONT_FRONT_OPTIONS_H_
#define LOCKSTEP_SERVICES_FRONT_FRONT_OPTIONS_H_

#include <chrono>
#include <string>

#include "services/text/request_limits.h"

namespace lockstep {

// Each field mirrors the flag of the same name, and errors cite that flag.
struct ServerLimits {
  RequestLimits request;
  // Room for a million tokens of ordinary text.
  int max_request_bytes = 8 << 20;
  int max_choices = 128;  // HTTP's `n`.
  // Calls that have not been answered in full, over both fronts. Each prompt
  // and each choice counts.
  int max_open_requests = 65'536;
  int max_connections = 16'384;  // Of each front.
  // For a connection that has no call, for a request to arrive in full, and for
  // an HTTP client that stops reading its answer.
  std::chrono::milliseconds idle_timeout = std::chrono::minutes(5);
  // For a TLS or HTTP/2 handshake, and for the head of an HTTP request.
  std::chrono::milliseconds header_timeout = std::chrono::seconds(10);
};

// In PEM. Both empty means no TLS.
struct TlsIdentity {
  bool enabled() const { return !certificate_chain.empty(); }

  std::string certificate_chain;
  std::string private_key;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_FRONT_OPTIONS_H_
