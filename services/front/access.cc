#include "services/front/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace lockstep {
namespace {

// Empty unless the scheme is Bearer, whose case does not matter.
std::string_view BearerKey(std::string_view authorization) {
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view value(authorization.data(), authorization.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  const absl::string_view key =
      absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  return {key.data(), key.size()};
}

}  // namespace

Access::Access(const std::vector<std::string>& api_keys,
               const std::vector<std::string>& admin_keys) {
  for (const std::string& key : api_keys) api_keys_.push_back(DigestOf(key));
  for (const std::string& key : admin_keys) {
    admin_keys_.push_back(DigestOf(key));
  }
}

absl::Status Access::CheckUser(std::string_view authorization) const {
  if (api_keys_.empty() || Holds(api_keys_, authorization) ||
      Holds(admin_keys_, authorization)) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      BearerKey(authorization).empty()
          ? "this server needs an API key; send `authorization: Bearer KEY`"
          : "the API key is not valid");
}

absl::Status Access::CheckAdmin(std::string_view authorization,
                                bool listens_locally) const {
  if (Holds(admin_keys_, authorization)) return absl::OkStatus();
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

Access::Digest Access::DigestOf(std::string_view key) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         digest.data());
  return digest;
}

bool Access::Holds(const std::vector<Digest>& keys,
                   std::string_view authorization) {
  const std::string_view key = BearerKey(authorization);
  if (key.empty()) return false;
  const Digest given = DigestOf(key);
  int matches = 0;
  for (const Digest& known : keys) {
    matches += static_cast<int>(
        CRYPTO_memcmp(known.data(), given.data(), given.size()) == 0);
  }
  return matches > 0;
}

}  // namespace lockstep
