#include "services/router/guarded_service.h"

#include "absl/strings/str_format.h"
#include "grpcpp/impl/codegen/server_callback_handlers.h"
#include "services/router/request_parser.h"
#include "services/text/request_id.h"

namespace lockstep {
namespace {

// Empty if the client sent none.
std::string_view MetadataValue(const grpc::CallbackServerContext& context,
                               const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace

// Generated code registers a raw callback method in the same way.
void GuardedService::AddHandler(std::string_view method, Role role,
                                RequestHandler handler) {
  using grpc::internal::RpcMethod;
  using Handler =
      grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>;
  auto open = [this, role, handler = std::move(handler)](
                  grpc::CallbackServerContext* context) {
    std::string id = ChooseRequestId(MetadataValue(*context, kRequestIdHeader));
    context->AddInitialMetadata(kRequestIdHeader, id);
    const absl::Status allowed = CheckKey(*context, role);
    return allowed.ok()
               ? AcceptCall(handler, std::move(id), front_.limits.idle_timeout)
               : RefuseCall(allowed);
  };
  const int index = static_cast<int>(paths_.size());
  paths_.push_back(absl::StrFormat("/%s/%s", name_, method));
  AddMethod(new grpc::internal::RpcServiceMethod(
      paths_.back().c_str(), RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRawCallback(index, new Handler(std::move(open)));
}

absl::Status GuardedService::CheckKey(
    const grpc::CallbackServerContext& context, Role role) const {
  const std::string_view authorization =
      MetadataValue(context, "authorization");
  return role == Role::kAdministrator
             ? front_.access.CheckAdmin(authorization, listens_locally_)
             : front_.access.CheckUser(authorization);
}

absl::Status GuardedService::Parse(const grpc::ByteBuffer& bytes,
                                   google::protobuf::Message& request) const {
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) {
    return absl::InternalError("the request's bytes cannot be read");
  }
  return ParseRequest(
      {reinterpret_cast<const char*>(slice.begin()), slice.size()},
      front_.limits, request);
}

}  // namespace lockstep
