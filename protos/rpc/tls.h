#ifndef LOCKSTEP_PROTOS_RPC_TLS_H_
#define LOCKSTEP_PROTOS_RPC_TLS_H_

#include <string_view>

#include "absl/status/status.h"

// gRPC takes unusable PEM without an error, and then fails every connection.
namespace lockstep::rpc {

// InvalidArgument unless `pem` holds one or more certificates, all readable.
absl::Status CheckCertificates(std::string_view pem);

// InvalidArgument unless a server can use these two together.
absl::Status CheckTlsIdentity(std::string_view certificate_chain,
                              std::string_view private_key);

// InvalidArgument unless the chain leads to `authority` and is valid now.
absl::Status CheckSignedBy(std::string_view certificate_chain,
                           std::string_view authority);

// `failure`, the error of a call to a worker, with advice if it points to the
// cluster's TLS. Where that is certain, the code becomes Unauthenticated.
absl::Status ExplainClusterTls(const absl::Status& failure);

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_TLS_H_
