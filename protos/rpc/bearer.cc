#include "protos/rpc/bearer.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace lockstep::rpc {
namespace {

constexpr absl::string_view kBearerScheme = "Bearer ";

}  // namespace

std::string BearerValue(const std::string& key) {
  return std::string(kBearerScheme) + key;
}

std::string_view BearerKey(std::string_view authorization) {
  const absl::string_view value(authorization.data(), authorization.size());
  if (!absl::StartsWithIgnoreCase(value, kBearerScheme)) return {};
  const absl::string_view key =
      absl::StripAsciiWhitespace(value.substr(kBearerScheme.size()));
  return {key.data(), key.size()};
}

KeySet::KeySet(const std::vector<std::string>& keys) {
  digests_.reserve(keys.size());
  for (const std::string& key : keys) digests_.push_back(DigestOf(key));
}

bool KeySet::Accepts(std::string_view authorization) const {
  const std::string_view key = BearerKey(authorization);
  if (key.empty()) return false;
  const Digest given = DigestOf(key);
  int matches = 0;
  for (const Digest& known : digests_) {
    matches += static_cast<int>(
        CRYPTO_memcmp(known.data(), given.data(), given.size()) == 0);
  }
  return matches > 0;
}

KeySet::Digest KeySet::DigestOf(std::string_view key) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         digest.data());
  return digest;
}

}  // namespace lockstep::rpc
