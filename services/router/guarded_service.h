#ifndef LOCKSTEP_SERVICES_ROUTER_GUARDED_SERVICE_H_
#define LOCKSTEP_SERVICES_ROUTER_GUARDED_SERVICE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/server_context.h"
#include "services/front/front_state.h"
#include "services/router/call.h"
#include "services/router/responders.h"

namespace lockstep {

enum class Role : uint8_t { kUser, kAdministrator };

// A service that reads nothing from a caller who lacks a key, and parses
// nothing that is past a limit.
class GuardedService : public grpc::Service {
 protected:
  // `name` is the service's full name. `state` must outlive it.
  GuardedService(std::string name, const FrontState& state,
                 bool listens_locally)
      : name_(std::move(name)),
        front_(state),
        listens_locally_(listens_locally) {}

  // Adds a method. `respond` takes a Request, and the call's id if it wants
  // that, and returns its Responder.
  template <typename Request, typename Respond>
  void Add(std::string_view method, Role role, Respond respond) {
    AddHandler(
        method, role,
        [this, respond](const grpc::ByteBuffer& bytes,
                        const std::string& request_id) {
          Request request;
          const absl::Status parsed = Parse(bytes, request);
          if (!parsed.ok()) return AnswerError(parsed);
          if constexpr (std::is_invocable_v<Respond, Request, std::string>) {
            return respond(request, request_id);
          } else {
            return respond(request);
          }
        });
  }

 private:
  void AddHandler(std::string_view method, Role role, RequestHandler handler);
  absl::Status CheckKey(const grpc::CallbackServerContext& context,
                        Role role) const;
  absl::Status Parse(const grpc::ByteBuffer& bytes,
                     google::protobuf::Message& request) const;

  const std::string name_;
  const FrontState& front_;
  const bool listens_locally_;
  std::deque<std::string> paths_;  // gRPC points into them.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_GUARDED_SERVICE_H_
