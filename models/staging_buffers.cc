#include "models/staging_buffers.h"

#include <bit>

#include "core/status_macros.h"

namespace lockstep {

absl::StatusOr<std::span<std::byte>> StagingBuffers::Next(int64_t bytes) {
  // Where work is done at once, one buffer will do, and it stays in the cache.
  if (device_.asynchronous()) {
    std::unique_ptr<ops::Event>& read = turns_[current_].read;
    if (read == nullptr) {
      ASSIGN_OR_RETURN(read, stream_.NewEvent());
    }
    RETURN_IF_ERROR(read->Record());
    current_ = 1 - current_;
  }
  Turn& turn = turns_[current_];
  if (turn.read != nullptr) RETURN_IF_ERROR(turn.read->Wait());
  if (bytes > turn.capacity) {
    const auto capacity = static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes));
    ASSIGN_OR_RETURN(turn.memory, device_.AllocateHost(capacity));
    turn.capacity = capacity;
  }
  return std::span(turn.memory.get(), bytes);
}

}  // namespace lockstep
