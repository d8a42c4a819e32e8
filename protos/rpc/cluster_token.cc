#include "protos/rpc/cluster_token.h"

#include <atomic>
#include <chrono>
#include <string_view>
#include <utility>

#include "core/logging.h"
#include "protos/rpc/bearer.h"

namespace lockstep::rpc {
namespace {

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
      batch->GetSendInitialMetadata()->emplace(kAuthorizationHeader, value_);
    }
    batch->Proceed();
  }

 private:
  const std::string value_;
};

class TokenSender final
    : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit TokenSender(const std::string& token) : value_(BearerValue(token)) {}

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
  const auto header = context.client_metadata().find(kAuthorizationHeader);
  if (header == context.client_metadata().end()) {
    return RefuseCaller(context, "the cluster token is missing");
  }
  const std::string_view shown(header->second.data(), header->second.size());
  if (KeySet(credentials.tokens).Accepts(shown)) return grpc::Status::OK;
  return RefuseCaller(context, "the cluster token is wrong");
}

std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>
NewTokenSender(const std::string& token) {
  return std::make_unique<TokenSender>(token);
}

}  // namespace lockstep::rpc
