#include "protos/rpc/cluster_token.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>
#include <utility>

#include "core/logging.h"

namespace lockstep::rpc {
namespace {

constexpr const char* kTokenHeader = "authorization";

std::string Bearer(const std::string& token) { return "Bearer " + token; }

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

// Digests have one length, so comparing them does not tell a token's.
Digest DigestOf(std::string_view text) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         digest.data());
  return digest;
}

grpc::Status RefuseCaller(const grpc::ServerContextBase& context,
                          const std::string& reason) {
  static std::atomic<std::chrono::steady_clock::time_point> next_warning;
  const auto now = std::chrono::steady_clock::now();
  auto due = next_warning.load();
  if (now >= due && next_warning.compare_exchange_strong(
                        due, now + std::chrono::minutes(1))) {
    LogWarning("refused a call from %s: %s", context.peer(), reason);
  }
  return {grpc::UNAUTHENTICATED,
          reason + "; give routers and ranks the same --cluster-token-file"};
}

class HeaderAdder final : public grpc::experimental::Interceptor {
 public:
  explicit HeaderAdder(std::string value) : value_(std::move(value)) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(
            InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
      batch->GetSendInitialMetadata()->emplace(kTokenHeader, value_);
    }
    batch->Proceed();
  }

 private:
  const std::string value_;
};

class TokenSender final
    : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit TokenSender(const std::string& token) : value_(Bearer(token)) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* /*call*/) override {
    return new HeaderAdder(value_);
  }

 private:
  const std::string value_;
};

}  // namespace

grpc::Status CheckClusterToken(const grpc::ServerContextBase& context,
                               const ClusterCredentials& credentials) {
  if (credentials.tokens.empty()) return grpc::Status::OK;
  const auto header = context.client_metadata().find(kTokenHeader);
  if (header == context.client_metadata().end()) {
    return RefuseCaller(context, "the cluster token is missing");
  }
  const Digest shown = DigestOf({header->second.data(), header->second.size()});
  bool known = false;
  for (const std::string& token : credentials.tokens) {
    const Digest expected = DigestOf(Bearer(token));
    known |= CRYPTO_memcmp(shown.data(), expected.data(), shown.size()) == 0;
  }
  return known ? grpc::Status::OK
               : RefuseCaller(context, "the cluster token is wrong");
}

std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>
NewTokenSender(const std::string& token) {
  return std::make_unique<TokenSender>(token);
}

}  // namespace lockstep::rpc
