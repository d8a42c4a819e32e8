#ifndef LOCKSTEP_PROTOS_RPC_CLUSTER_TOKEN_H_
#define LOCKSTEP_PROTOS_RPC_CLUSTER_TOKEN_H_

#include <memory>
#include <string>

#include "grpcpp/server_context.h"
#include "grpcpp/support/client_interceptor.h"
#include "grpcpp/support/status.h"
#include "protos/rpc/cluster_credentials.h"

// The cluster token travels as `authorization: Bearer TOKEN`.
namespace lockstep::rpc {

// UNAUTHENTICATED unless the call bears one of the tokens, or there are none.
// Its time does not depend on how much of a token is right. It logs a refusal
// at most once a minute.
grpc::Status CheckClusterToken(const grpc::ServerContextBase& context,
                               const ClusterCredentials& credentials);

// Adds `token` to each call of a channel. gRPC's own call credentials would
// need TLS.
std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>
NewTokenSender(const std::string& token);

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_CLUSTER_TOKEN_H_
