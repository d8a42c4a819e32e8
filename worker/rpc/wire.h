#ifndef LOCKSTEP_WORKER_RPC_WIRE_H_
#define LOCKSTEP_WORKER_RPC_WIRE_H_

#include <chrono>
#include <optional>

#include "core/engine.h"
#include "lockstep/worker/v1/worker.pb.h"

// The engine's types as messages of the worker protocol.
namespace lockstep {

namespace wire = worker::v1;

// gRPC cannot wake a blocked handler when its call is cancelled, so one that
// waits looks this often. What it waits for wakes it at once.
inline constexpr std::chrono::milliseconds kCancelCheckInterval{100};

wire::EngineInfo ToWire(const EngineInfo& info);
EngineInfo FromWire(const wire::EngineInfo& message);

wire::TextAssets ToWire(TextAssets assets);
TextAssets FromWire(wire::TextAssets message);

// `want_logits` does not travel: the choice of RPC says it.
wire::EngineRequest ToWire(const EngineRequest& request);
EngineRequest FromWire(const wire::EngineRequest& message);

wire::FinishReason ToWire(std::optional<FinishReason> reason);

// `id` travels as `request`. Logits do not travel.
wire::Output ToWire(const EngineOutput& output);
EngineOutput FromWire(const wire::Output& message);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_WIRE_H_
