#include "services/cli/access_flags.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "absl/flags/flag.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "protos/rpc/tls.h"
#include "services/front/key_list.h"

ABSL_FLAG(std::string, api_key_file, "",
          "API keys, one a line: a server takes any, and a client sends the "
          "first (default: LOCKSTEP_API_KEY, or none)");
ABSL_FLAG(std::string, admin_key_file, "",
          "The keys that may load, close and discover models, one a line "
          "(default: LOCKSTEP_ADMIN_KEY, or none)");
ABSL_FLAG(std::string, tls_cert, "",
          "The certificate chain in PEM, which turns TLS on for gRPC and HTTP");
ABSL_FLAG(std::string, tls_key, "", "Its private key in PEM");

namespace lockstep {
namespace {

constexpr auto kAccessFlags = std::to_array<FlagUse>({
    {"api-key-file", "FILE"},
    {"admin-key-file", "FILE"},
    {"tls-cert", "FILE"},
    {"tls-key", "FILE"},
});

constexpr KeySource kApiKeys{"api-key-file", "LOCKSTEP_API_KEY"};
constexpr KeySource kAdminKeys{"admin-key-file", "LOCKSTEP_ADMIN_KEY"};

absl::StatusOr<TlsIdentity> TlsIdentityFromFlags() {
  if (!IsGiven("tls-cert") && !IsGiven("tls-key")) return TlsIdentity();
  if (!IsGiven("tls-cert") || !IsGiven("tls-key")) {
    return Invalid("TLS needs both --tls-cert FILE and --tls-key FILE");
  }
  TlsIdentity tls;
  ASSIGN_OR_RETURN(tls.certificate_chain, ReadFileOfFlag("tls-cert"));
  ASSIGN_OR_RETURN(tls.private_key, ReadFileOfFlag("tls-key"));
  RETURN_IF_ERROR(
      WithContext(rpc::CheckTlsIdentity(tls.certificate_chain, tls.private_key),
                  "--tls-cert and --tls-key"));
  return tls;
}

}  // namespace

std::span<const FlagUse> AccessFlags() { return kAccessFlags; }

absl::StatusOr<std::string> ReadFileOfFlag(std::string_view flag) {
  constexpr size_t kMaxBytes = 16 << 20;
  return WithContext(ReadTextFile(GivenValues(flag).back(), kMaxBytes),
                     absl::StrFormat("--%s", flag));
}

// An empty file or variable is an error: it is most often a secret that failed
// to arrive, and must not leave a server open.
absl::StatusOr<std::vector<std::string>> ReadKeys(const KeySource& source) {
  if (IsGiven(source.flag)) {
    ASSIGN_OR_RETURN(const std::string text, ReadFileOfFlag(source.flag));
    return WithContext(ParseKeys(text), absl::StrFormat("--%s", source.flag));
  }
  const char* const value = std::getenv(source.variable);
  if (value == nullptr) return std::vector<std::string>();
  return WithContext(ParseKeys(value), source.variable);
}

absl::StatusOr<Credentials> TakeServerCredentials() {
  Credentials credentials;
  ASSIGN_OR_RETURN(credentials.api_keys, ReadKeys(kApiKeys));
  ASSIGN_OR_RETURN(credentials.admin_keys, ReadKeys(kAdminKeys));
  unsetenv(kApiKeys.variable);
  unsetenv(kAdminKeys.variable);
  const std::set<std::string> admins(credentials.admin_keys.begin(),
                                     credentials.admin_keys.end());
  if (std::ranges::any_of(credentials.api_keys, [&admins](const auto& key) {
        return admins.contains(key);
      })) {
    return Invalid(
        "an administrator's key is also among the API keys; give "
        "administrators keys of their own, which work for every call");
  }
  ASSIGN_OR_RETURN(credentials.tls, TlsIdentityFromFlags());
  return credentials;
}

absl::StatusOr<std::string> ClientKeyFromFlags() {
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadKeys(kApiKeys));
  return keys.empty() ? "" : keys.front();
}

}  // namespace lockstep
