#ifndef LOCKSTEP_WORKER_RPC_OUTBOX_H_
#define LOCKSTEP_WORKER_RPC_OUTBOX_H_

#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"

namespace lockstep {

// The commands that wait for a stream's writer. A cancel overtakes the submits,
// and takes its own with it if that is still here. Thread-safe, and only Take()
// blocks.
class Outbox {
 public:
  // What to write next, the cancels first.
  struct Portion {
    std::vector<RequestId> cancels;
    RequestBatch submits;
    bool continues = false;  // Whether it ends within a row.
  };

  // Queues a row of requests that are to reach the scheduler together, whose
  // ids are higher than all before. ResourceExhausted if too much waits
  // already: the row's own size does not count, so that any row can be sent.
  absl::Status Submit(RequestBatch row);
  void Cancel(RequestId id);

  // Waits for commands, and takes about `bytes` of them. None means closed. A
  // portion that `continues` is followed at once, if only by an empty one.
  std::optional<Portion> Take(size_t bytes);

  // Nothing more is taken.
  void Close();

 private:
  struct Waiting {
    EngineRequest request;
    size_t bytes = 0;
    RequestId row = 0;  // The first id in it.
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<RequestId, Waiting> submits_;
  size_t waiting_bytes_ = 0;
  std::vector<RequestId> cancels_;
  std::optional<RequestId> cut_row_;  // If the last portion ended within it.
  bool closed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_OUTBOX_H_
