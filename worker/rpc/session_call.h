#ifndef LOCKSTEP_WORKER_RPC_SESSION_CALL_H_
#define LOCKSTEP_WORKER_RPC_SESSION_CALL_H_

#include <atomic>

#include "absl/status/status.h"
#include "core/engine.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "worker/rpc/paced_session.h"
#include "worker/rpc/wire.h"

namespace lockstep {

using RouterStream =
    grpc::ServerReaderWriter<wire::SessionResponse, wire::SessionRequest>;

// A worker's end of one Session or BulkSession call, of which SessionStream is
// the router's. It passes the commands to `session` and writes its outputs,
// until the call ends. It reports the load once, or `keeps_reporting` it.
absl::Status ServeSessionCall(RouterStream& stream, const Engine& engine,
                              PacedSession& session,
                              const std::atomic<bool>& draining,
                              bool keeps_reporting);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_SESSION_CALL_H_
