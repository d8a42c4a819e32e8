#include "ops/native/cuda/nccl_connection.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>

#include "core/file.h"
#include "core/status_macros.h"
#include "ops/native/cuda/runtime_calls.h"

namespace lockstep::ops::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// A call is usually on its stream within this time. Longer waits are for a
// step, and the next one is queued behind it, so waking late costs little.
constexpr std::chrono::microseconds kYieldTime(500);
constexpr std::chrono::microseconds kNap(50);
// A longer gap between polls means that this process was suspended, which is no
// peer's fault.
constexpr std::chrono::seconds kLongestGap(1);

// The user's own settings stand, as does the interface of a group that spans
// hosts.
absl::Status SetNcclDefaults() {
  // NCCL would listen on the first outside interface, without authentication,
  // though all ranks are on this machine. And it would connect each algorithm,
  // and allocate for it, in the first step that uses it.
  if (setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0) != 0 ||
      setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0) != 0) {
    return ErrnoError("cannot set NCCL's variables");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> NcclConnection::NewId() {
  ASSIGN_OR_RETURN(const NcclLibrary* const nccl, NcclLibrary::Open());
  RETURN_IF_ERROR(SetNcclDefaults());
  ncclUniqueId id = {};
  RETURN_IF_ERROR(nccl->ToStatus(nccl->get_unique_id(&id), "ncclGetUniqueId"));
  return std::string(id.internal, sizeof(id.internal));
}

NcclConnection::NcclConnection(const NcclLibrary& nccl, int gpu,
                               HostCommunicator& host,
                               std::chrono::milliseconds join_timeout,
                               std::chrono::milliseconds close_timeout)
    : nccl_(nccl),
      gpu_(gpu),
      host_(host),
      join_timeout_(join_timeout),
      watchdog_(host, join_timeout, close_timeout, [this] { AbortNccl(); }) {}

absl::Status NcclConnection::Join(std::string_view id) {
  ncclUniqueId unique_id = {};
  if (id.size() != sizeof(unique_id.internal)) {
    return Invalid("the NCCL id has %d bytes, not %d", id.size(),
                   sizeof(unique_id.internal));
  }
  id.copy(unique_id.internal, id.size());
  RETURN_IF_ERROR(SetNcclDefaults());
  RETURN_IF_ERROR(UseGpu(gpu_));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return Issue("ncclCommInitRankConfig", [&] {
    return nccl_.comm_init_rank_config(&comm_, host_.size(), unique_id,
                                       host_.rank(), &config);
  });
}

void NcclConnection::Joined() {
  joining_ = false;
  watchdog_.SetPatience(host_.timeout());
}

absl::Status NcclConnection::AllGather(const void* own, void* all,
                                       int64_t words_per_rank,
                                       cudaStream_t stream) {
  return Issue("ncclAllGather", [&] {
    return nccl_.all_gather(own, all, words_per_rank, ncclUint32, comm_,
                            stream);
  });
}

absl::Status NcclConnection::Sum(void* values, int64_t count,
                                 ncclDataType_t type, cudaStream_t stream) {
  return Issue("ncclAllReduce", [&] {
    return nccl_.all_reduce(values, values, count, type, ncclSum, comm_,
                            stream);
  });
}

absl::Status NcclConnection::Await(Event& event) {
  return PollUntil([&]() -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(const bool reached, event.Reached());
    // Second, because an abort on any rank lets the event be reached too.
    RETURN_IF_ERROR(Ready("a collective").status());
    return reached;
  });
}

absl::Status NcclConnection::Issue(std::string_view name,
                                   absl::FunctionRef<ncclResult_t()> call) {
  {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(host_.Health());
    RETURN_IF_ERROR(Fail(Check(call(), name)));
  }
  // Until then NCCL's own thread may not have put the work on the stream.
  return PollUntil([&] { return Ready(name); });
}

absl::StatusOr<bool> NcclConnection::Ready(std::string_view last_call) {
  const std::lock_guard lock(mutex_);
  ncclResult_t state = ncclSuccess;
  if (comm_ != nullptr) {
    RETURN_IF_ERROR(Check(nccl_.comm_get_async_error(comm_, &state),
                          "ncclCommGetAsyncError"));
  }
  if (state == ncclInProgress) return false;
  // The group knows the cause, of which an error here may be only the effect.
  RETURN_IF_ERROR(host_.Health());
  RETURN_IF_ERROR(Check(state, last_call));
  return true;
}

absl::Status NcclConnection::Check(ncclResult_t result,
                                   std::string_view call) const {
  absl::Status status = nccl_.ToStatus(result, call);
  if (!joining_ || result != ncclInvalidUsage) return status;
  return Error(absl::StatusCode::kFailedPrecondition,
               "each rank needs a GPU of its own (--gpus), or else an "
               "NCCL_HOSTID of its own: %s",
               status.message());
}

absl::Status NcclConnection::PollUntil(
    absl::FunctionRef<absl::StatusOr<bool>()> done) {
  const Clock::duration timeout = joining_ ? join_timeout_ : host_.timeout();
  Clock::duration waited = {};
  for (Clock::time_point last = Clock::now(); true;) {
    watchdog_.Feed();
    const absl::StatusOr<bool> result = done();
    if (!result.ok() || *result) return Fail(result.status());
    if (waited >= timeout) break;
    if (waited < kYieldTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kNap);
    }
    const Clock::time_point before = std::exchange(last, Clock::now());
    waited += std::min<Clock::duration>(last - before, kLongestGap);
  }
  RETURN_IF_ERROR(host_.Health());
  if (!joining_) return host_.TimeOut(std::nullopt);
  return Fail(Error(absl::StatusCode::kDeadlineExceeded,
                    "NCCL did not connect the ranks within %g s "
                    "(--join-timeout); NCCL_DEBUG=INFO shows how far it got",
                    std::chrono::duration<double>(timeout).count()));
}

absl::Status NcclConnection::Fail(absl::Status reason) {
  if (!reason.ok()) {
    host_.Abort(WithContext(reason, absl::StrFormat("rank %d", host_.rank())));
  }
  return reason;
}

// An orderly ncclCommDestroy would wait for ranks that may be gone.
void NcclConnection::AbortNccl() {
  std::unique_lock lock(mutex_);
  ncclComm_t comm = std::exchange(comm_, nullptr);
  // The abort stops the kernels at once, but returns only when the rank's
  // thread has destroyed its graphs. So that thread must not wait for the lock.
  lock.unlock();
  if (comm == nullptr) return;
  LogFailedRelease(UseGpu(gpu_));
  LogFailedRelease(nccl_.ToStatus(nccl_.comm_abort(comm), "ncclCommAbort"));
}

}  // namespace lockstep::ops::cuda
