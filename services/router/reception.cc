#include "services/router/reception.h"

#include <string_view>

#include "services/router/request_parser.h"

namespace lockstep {

absl::Status Reception::CheckKey(const grpc::CallbackServerContext& context,
                                 Role role) const {
  std::string_view authorization;
  const auto& metadata = context.client_metadata();
  if (const auto found = metadata.find("authorization");
      found != metadata.end()) {
    authorization = {found->second.data(), found->second.size()};
  }
  return role == Role::kAdministrator
             ? state_.access.CheckAdmin(authorization, listens_locally_)
             : state_.access.CheckUser(authorization);
}

absl::Status Reception::Parse(const grpc::ByteBuffer& bytes,
                              google::protobuf::Message& request) const {
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) {
    return absl::InternalError("the call has no request message");
  }
  return ParseRequest(
      {reinterpret_cast<const char*>(slice.begin()), slice.size()},
      state_.limits, request);
}

}  // namespace lockstep
