#ifndef LOCKSTEP_PROTOS_RPC_STATUS_H_
#define LOCKSTEP_PROTOS_RPC_STATUS_H_

#include "absl/status/status.h"
#include "grpcpp/support/status.h"

namespace lockstep::rpc {

// A long message is cut: it travels in a header, and a client that finds the
// header too large reports that in place of the code.
grpc::Status ToGrpcStatus(const absl::Status& status);

absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_STATUS_H_
