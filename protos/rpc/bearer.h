#ifndef LOCKSTEP_PROTOS_RPC_BEARER_H_
#define LOCKSTEP_PROTOS_RPC_BEARER_H_

#include <array>
#include <string>
#include <string_view>
#include <vector>

// API keys and cluster tokens travel as `authorization: Bearer KEY`.
namespace lockstep::rpc {

inline constexpr const char* kAuthorizationHeader = "authorization";

// The header's value that carries `key`.
std::string BearerValue(const std::string& key);

// The key in a header's value. Empty unless the scheme is Bearer, whose case
// does not matter.
std::string_view BearerKey(std::string_view authorization);

// Keys that a caller may show. It keeps only their digests, so the time of a
// check tells neither a key's length nor how much of it was right. Immutable
// and thread-safe.
class KeySet {
 public:
  KeySet() = default;
  explicit KeySet(const std::vector<std::string>& keys);

  bool empty() const { return digests_.empty(); }

  // Whether the header's value carries one of the keys.
  bool Accepts(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;

  static Digest DigestOf(std::string_view key);

  std::vector<Digest> digests_;
};

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_BEARER_H_
