#ifndef LOCKSTEP_SERVICES_ROUTER_RECEPTION_H_
#define LOCKSTEP_SERVICES_ROUTER_RECEPTION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "services/front/front_state.h"

namespace lockstep {

enum class Role : uint8_t { kUser, kAdministrator };

// What every call passes first. The services take requests as bytes, so that
// nothing is parsed for a caller who lacks a key, or past a limit.
class Reception {
 public:
  // `state` must outlive it.
  Reception(const FrontState& state, bool listens_locally)
      : state_(state), listens_locally_(listens_locally) {}

  template <typename Request>
  absl::StatusOr<Request> Read(const grpc::CallbackServerContext& context,
                               const grpc::ByteBuffer& bytes,
                               Role role = Role::kUser) const {
    RETURN_IF_ERROR(CheckKey(context, role));
    Request request;
    RETURN_IF_ERROR(Parse(bytes, request));
    return request;
  }

 private:
  absl::Status CheckKey(const grpc::CallbackServerContext& context,
                        Role role) const;
  absl::Status Parse(const grpc::ByteBuffer& bytes,
                     google::protobuf::Message& request) const;

  const FrontState& state_;
  bool listens_locally_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_RECEPTION_H_
