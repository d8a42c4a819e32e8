#ifndef LOCKSTEP_SERVICES_FRONT_ACCESS_H_
#define LOCKSTEP_SERVICES_FRONT_ACCESS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "protos/rpc/bearer.h"

namespace lockstep {

// Who may call. Immutable and thread-safe.
class Access {
 public:
  // Anyone may use the models.
  Access() = default;
  Access(const std::vector<std::string>& api_keys,
         const std::vector<std::string>& admin_keys)
      : api_keys_(api_keys), admin_keys_(admin_keys) {}

  bool has_api_keys() const { return !api_keys_.empty(); }
  bool has_keys() const { return has_api_keys() || !admin_keys_.empty(); }

  // `authorization` is the header's value, "Bearer KEY", or empty. If there are
  // API keys, it is Unauthenticated without one of them or an administrator's.
  absl::Status CheckUser(std::string_view authorization) const;

  // If there is an administrator's key, that is needed. If not, any user will
  // do, but only on a server that listens on loopback or a Unix socket: a
  // peer's address would not tell, since a local proxy makes all peers local.
  absl::Status CheckAdmin(std::string_view authorization,
                          bool listens_locally) const;

 private:
  rpc::KeySet api_keys_;
  rpc::KeySet admin_keys_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_ACCESS_H_
