#ifndef LOCKSTEP_WORKER_RPC_WIRE_H_
#define LOCKSTEP_WORKER_RPC_WIRE_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "core/engine.h"
#include "lockstep/worker/v1/worker.pb.h"

// The engine's types as messages of the worker protocol.
namespace lockstep {

namespace wire = worker::v1;

// gRPC cannot wake a blocked handler when its call is cancelled, so one that
// waits looks this often. What it waits for wakes it at once.
inline constexpr std::chrono::milliseconds kCancelCheckInterval{100};

// Commands or outputs that are ready together travel together, in messages of
// about this size.
inline constexpr size_t kBatchBytes = size_t{1} << 20;

// How often a worker reports to each router.
inline constexpr std::chrono::milliseconds kReportInterval{100};

// As little-endian f32.
std::string FloatBytes(std::span<const float> values);

wire::EngineInfo ToWire(const EngineInfo& info);
EngineInfo FromWire(const wire::EngineInfo& message);

wire::Report ToWire(const EngineLoad& load);
EngineLoad FromWire(const wire::Report& message);

wire::TextAssets ToWire(TextAssets assets);
TextAssets FromWire(wire::TextAssets message);

wire::EngineRequest ToWire(const EngineRequest& request);
EngineRequest FromWire(const wire::EngineRequest& message);

wire::FinishReason ToWire(std::optional<FinishReason> reason);

wire::TokenScores ToWire(const TokenScores& scores);
TokenScores FromWire(const wire::TokenScores& message);

// `id` travels as `request`. These two leave bulk data to bulk.h.
wire::Output ToWire(const EngineOutput& output);
void FromWire(const wire::Output& message, EngineOutput& output);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_WIRE_H_
