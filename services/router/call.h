#ifndef LOCKSTEP_SERVICES_ROUTER_CALL_H_
#define LOCKSTEP_SERVICES_ROUTER_CALL_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"

namespace lockstep {

// An open call. To gRPC each is a two-way stream, whatever its method, since
// only then does gRPC hand a call over before it has read the request. On the
// wire there is no difference.
using Call = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Answers a call without spending a thread on it, and lives until it is over.
class Responder {
 public:
  virtual ~Responder() = default;

  // It must lead to the end of `call`, now or later.
  virtual void Start(Call& call) = 0;
  virtual void OnWriteDone(Call& /*call*/, bool /*ok*/) {}
  // For a cancel, a passed deadline, a lost connection and a shutdown. It may
  // come on any thread, also before Start().
  virtual void OnCancel() {}
};

using RequestHandler = std::function<std::unique_ptr<Responder>(
    const grpc::ByteBuffer& request, const std::string& request_id)>;

// A call deletes itself.

// Ends with `error`, and reads nothing.
Call* RefuseCall(const absl::Status& error);
// Reads one request, which must be whole within `timeout`, and passes it to
// `handler`, which must outlive the call.
Call* AcceptCall(const RequestHandler& handler, std::string request_id,
                 std::chrono::milliseconds timeout);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_CALL_H_
