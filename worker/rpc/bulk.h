#ifndef LOCKSTEP_WORKER_RPC_BULK_H_
#define LOCKSTEP_WORKER_RPC_BULK_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/engine.h"

// Bulk data is what an output may carry beyond a few hundred bytes: logits,
// prompt scores and attention.
namespace lockstep {

namespace worker::v1 {
class Bulk;
}  // namespace worker::v1

bool WantsBulk(const EngineRequest& request);

// About the memory that `output` takes, or 0 if it has no bulk data.
size_t BulkBytes(const EngineOutput& output);

// Gives the bulk data of `output` to `send`, in pieces of at most 256 kB or so.
void CutBulk(const EngineOutput& output,
             absl::FunctionRef<void(worker::v1::Bulk)> send);

// Undoes CutBulk(), piece by piece. Internal if `piece` is malformed.
absl::Status AppendBulk(const worker::v1::Bulk& piece, EngineOutput& output);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_BULK_H_
