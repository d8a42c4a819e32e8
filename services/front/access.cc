#include "services/front/access.h"

namespace lockstep {

absl::Status Access::CheckUser(std::string_view authorization) const {
  if (api_keys_.empty() || api_keys_.Accepts(authorization) ||
      admin_keys_.Accepts(authorization)) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      rpc::BearerKey(authorization).empty()
          ? "this server needs an API key; send `authorization: Bearer KEY`"
          : "the API key is not valid");
}

absl::Status Access::CheckAdmin(std::string_view authorization,
                                bool listens_locally) const {
  if (admin_keys_.Accepts(authorization)) return absl::OkStatus();
  if (absl::Status user = CheckUser(authorization); !user.ok()) return user;
  if (!admin_keys_.empty()) {
    return absl::PermissionDeniedError(
        "this call needs the administrator's key, as `authorization: Bearer "
        "KEY`");
  }
  if (listens_locally) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "off loopback this call needs an administrator's key, and the server has "
      "none; start it with --admin-key-file or LOCKSTEP_ADMIN_KEY");
}

}  // namespace lockstep
