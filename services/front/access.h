#ifndef LOCKSTEP_SERVICES_FRONT_ACCESS_H_
#define LOCKSTEP_SERVICES_FRONT_ACCESS_H_

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace lockstep {

// Who may call. It keeps only digests of the keys, and compares them in
// constant time. Immutable and thread-safe.
class Access {
 public:
  // Anyone may use the models.
  Access() = default;
  Access(const std::vector<std::string>& api_keys,
         const std::vector<std::string>& admin_keys);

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
  using Digest = std::array<unsigned char, 32>;

  static Digest DigestOf(std::string_view key);
  static bool Holds(const std::vector<Digest>& keys,
                    std::string_view authorization);

  std::vector<Digest> api_keys_;
  std::vector<Digest> admin_keys_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_ACCESS_H_
