#include "ops/collectives/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <new>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "ops/doorbell.h"

namespace lockstep::ops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRanks = 256;
// Larger collectives take several rounds. This much stays in the caches.
constexpr int64_t kRoundBytes = int64_t{1} << 20;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
// Sharing out the additions of a reduction takes a second round, which costs
// about as much as reading this many floats from another core.
constexpr int64_t kFloatsWorthARound = 8192;

// In a round each rank writes its part of a buffer, announces that, waits for
// the others, and reads their parts. Rounds alternate between two buffers: no
// rank can be two rounds ahead, so none overwrites what another still reads.
struct SharedState {
  struct alignas(64) Rank {
    std::atomic<uint64_t> rounds = 0;
    // What the rank takes each buffer's round to be. All ranks must agree.
    std::array<int64_t, 2> purpose = {};
    std::atomic<Clock::time_point> last_pulse = Clock::time_point::max();
  };

  uint64_t secret = 0;
  int size = 0;
  std::chrono::milliseconds timeout = {};

  std::atomic<bool> failure_claimed = false;
  std::atomic<bool> failed = false;  // Publishes `failure`.
  std::array<char, 256> failure = {};

  alignas(64) Doorbell doorbell;
  std::array<Rank, kMaxRanks> ranks;
  alignas(4096) std::array<std::array<std::byte, kRoundBytes>, 2> buffers;
};

struct Unmap {
  void operator()(SharedState* state) const { munmap(state, sizeof(*state)); }
};
using Mapping = std::unique_ptr<SharedState, Unmap>;

absl::StatusOr<Mapping> Map(const FileDescriptor& file) {
  void* const memory = mmap(nullptr, sizeof(SharedState),
                            PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return ErrnoError("cannot map shared memory");
  return Mapping(static_cast<SharedState*>(memory));
}

// The fixed inner length lets the compiler use vectors at -O2.
void Add(const float* __restrict terms, int64_t count, float* __restrict sums) {
  int64_t i = 0;
  for (; i + kLineFloats <= count; i += kLineFloats) {
    for (int64_t j = 0; j < kLineFloats; ++j) sums[i + j] += terms[i + j];
  }
  for (; i < count; ++i) sums[i] += terms[i];
}

class SharedMemoryCommunicator final : public HostCommunicator {
 public:
  SharedMemoryCommunicator(FileDescriptor file, Mapping state, int rank)
      : file_(std::move(file)), state_(std::move(state)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return state_->size; }

  absl::Status GatherColumns(const Handle& /*handle*/, const Partition& columns,
                             const View& matrix) override {
    CHECK(columns.ranks() == size() && columns.total() == matrix.size(1));
    return Gather(matrix, [&](int64_t /*row*/) { return columns[rank_]; });
  }

  absl::Status GatherRows(const Handle& /*handle*/, const Partition& key_owners,
                          const ConstView& keys, const View& matrix) override {
    return Gather(matrix, [&](int64_t row) {
      const bool own = key_owners[rank_].contains(*keys.data<int32_t>(row));
      return Range{0, own ? matrix.size(1) : 0};
    });
  }

  absl::Status AllReduce(const Handle& /*handle*/,
                         const View& matrix) override {
    CHECK(matrix.dtype() == DType::kF32 && matrix.geometry().IsDenseFrom(0));
    const int64_t total = matrix.size(0) * matrix.size(1);
    // Gathers have purposes that are not negative.
    const int64_t purpose = -total;
    for (int64_t start = 0; start < total; start += SlotFloats()) {
      RETURN_IF_ERROR(ReducePiece(matrix.data<float>() + start,
                                  std::min(SlotFloats(), total - start),
                                  purpose));
    }
    return absl::OkStatus();
  }

  absl::Status Broadcast(std::vector<int32_t>& words) override {
    auto count = static_cast<int32_t>(words.size());
    RETURN_IF_ERROR(BroadcastWords(&count, 1));
    words.resize(count);
    return BroadcastWords(words.data(), count);
  }

  void Abort(const absl::Status& reason) override {
    if (state_->failure_claimed.exchange(true)) return;
    reason.message().copy(state_->failure.data(), state_->failure.size() - 1);
    state_->failed = true;
    state_->doorbell.Ring();
  }

  absl::Status Health() const override {
    return state_->failed ? Failure() : absl::OkStatus();
  }

  std::chrono::milliseconds timeout() const override { return state_->timeout; }

  void Pulse() override { state_->ranks[rank_].last_pulse = Clock::now(); }

  absl::Status TimeOut(std::optional<int> suspect) override {
    Clock::time_point oldest = Clock::now() - timeout() / 2;
    for (int peer = 0; peer < size(); ++peer) {
      const Clock::time_point pulse = state_->ranks[peer].last_pulse;
      if (peer == rank_ || pulse >= oldest) continue;
      oldest = pulse;
      suspect = peer;
    }
    return Fail(NoAnswerFrom(suspect));
  }

 private:
  absl::Status BroadcastWords(int32_t* words, int64_t count) {
    return Gather(View(words, {DType::kI32, {1, count}}), [&](int64_t /*row*/) {
      return Range{0, rank_ == 0 ? count : 0};
    });
  }

  // `own_columns(row)` is the part of that row which this rank has. The matrix
  // passes through the buffers in row-major order.
  template <typename OwnColumns>
  absl::Status Gather(const View& matrix, const OwnColumns& own_columns) {
    const int64_t element = SizeOf(matrix.dtype());
    const int64_t width = matrix.size(1) * element;
    const int64_t total = matrix.size(0) * width;
    for (int64_t start = 0; start < total; start += kRoundBytes) {
      const Range window = {start, std::min(start + kRoundBytes, total)};
      const Range rows = {start / width, DivideRoundingUp(window.end, width)};
      std::byte* const buffer = state_->buffers[round_ % 2].data();
      const auto copy = [&](int64_t row, Range bytes, bool outgoing) {
        const Range part = Intersect(bytes.Shifted(row * width), window);
        if (part.size() == 0) return;
        std::byte* const shared = buffer + (part.begin - start);
        std::byte* const local = matrix.bytes() +
                                 row * matrix.stride(0) * element +
                                 (part.begin - row * width);
        std::memcpy(outgoing ? shared : local, outgoing ? local : shared,
                    part.size());
      };
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        copy(row, own_columns(row).Scaled(element), /*outgoing=*/true);
      }
      RETURN_IF_ERROR(FinishRound(matrix.size(0) << 32 | width));
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Range own = own_columns(row).Scaled(element);
        copy(row, {0, own.begin}, /*outgoing=*/false);
        copy(row, {own.end, width}, /*outgoing=*/false);
      }
    }
    return absl::OkStatus();
  }

  // In a reduction every rank has one slot of the buffer.
  int64_t SlotFloats() const {
    return kRoundBytes / kLineBytes / size() * kLineFloats;
  }

  float* RoundFloats() const {
    return reinterpret_cast<float*>(state_->buffers[round_ % 2].data());
  }

  absl::Status ReducePiece(float* values, int64_t count, int64_t purpose) {
    float* const slots = RoundFloats();
    std::copy_n(values, count, slots + rank_ * SlotFloats());
    RETURN_IF_ERROR(FinishRound(purpose));
    if (count * (size() - 2) <= kFloatsWorthARound) {
      SumSlots(slots, {0, count}, values);
      return absl::OkStatus();
    }
    const Range lines =
        EvenPart(DivideRoundingUp(count, kLineFloats), size(), rank_);
    const Range own = Intersect(lines.Scaled(kLineFloats), {0, count});
    float* const sums = RoundFloats();
    SumSlots(slots, own, sums);
    RETURN_IF_ERROR(FinishRound(purpose));
    std::copy_n(sums, count, values);
    return absl::OkStatus();
  }

  // In the order of the ranks, so that it does not matter who adds.
  void SumSlots(const float* slots, Range part, float* sums) const {
    std::copy_n(slots + part.begin, part.size(), sums + part.begin);
    for (int peer = 1; peer < size(); ++peer) {
      Add(slots + peer * SlotFloats() + part.begin, part.size(),
          sums + part.begin);
    }
  }

  // Returns once every rank has written its part.
  absl::Status FinishRound(int64_t purpose) {
    if (state_->failed) return Failure();
    const uint64_t parity = round_++ % 2;
    state_->ranks[rank_].purpose[parity] = purpose;
    state_->ranks[rank_].rounds.store(round_, std::memory_order_release);
    state_->doorbell.Ring();

    int peer = 0;
    const auto all_arrived = [&] {
      while (peer < size() && state_->ranks[peer].rounds >= round_) ++peer;
      return peer == size() || state_->failed;
    };
    if (!state_->doorbell.WaitUntil(all_arrived, state_->timeout)) {
      return TimeOut(peer);
    }
    // A round that all ranks reached is good even if one has failed since.
    if (peer < size()) return Failure();
    for (peer = 0; peer < size(); ++peer) {
      if (state_->ranks[peer].purpose[parity] != purpose) {
        return Fail(DisagreementWith(peer));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Fail(absl::Status reason) {
    Abort(reason);
    return reason;
  }

  absl::Status Failure() const {
    return absl::UnavailableError(state_->failure.data());
  }

  const FileDescriptor file_;  // Other ranks find the memory through it.
  const Mapping state_;
  const int rank_;
  uint64_t round_ = 0;
};

}  // namespace

absl::StatusOr<SharedMemoryLeader> CreateSharedMemoryGroup(
    int size, std::chrono::milliseconds timeout) {
  if (size < 1 || size > kMaxRanks) {
    return Invalid("a group has from 1 to %d ranks, not %d", kMaxRanks, size);
  }
  FileDescriptor file(memfd_create("lockstep-collectives", MFD_CLOEXEC));
  if (!file.valid() || ftruncate(file.get(), sizeof(SharedState)) != 0) {
    return ErrnoError("cannot create shared memory");
  }
  ASSIGN_OR_RETURN(Mapping state, Map(file));
  new (state.get()) SharedState;
  std::random_device random;
  state->secret = uint64_t{random()} << 32 | random();
  state->size = size;
  state->timeout = timeout;

  std::string ticket =
      absl::StrFormat("%d:%d:%d", getpid(), file.get(), state->secret);
  return SharedMemoryLeader{std::make_unique<SharedMemoryCommunicator>(
                                std::move(file), std::move(state), 0),
                            std::move(ticket)};
}

absl::StatusOr<std::unique_ptr<HostCommunicator>> JoinSharedMemoryGroup(
    std::string_view ticket, int rank) {
  const std::vector<std::string> fields =
      absl::StrSplit(std::string(ticket), ':');
  int pid = 0;
  int fd = 0;
  uint64_t secret = 0;
  if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &pid) ||
      !absl::SimpleAtoi(fields[1], &fd) ||
      !absl::SimpleAtoi(fields[2], &secret)) {
    return Invalid("the shared memory ticket is malformed");
  }
  absl::Status unreachable = absl::FailedPreconditionError(
      "cannot reach the memory of rank 0: all ranks must run on one machine, "
      "as one user, in one PID namespace");

  // On another machine that path is some other file, which must stay unopened.
  const std::string path = absl::StrFormat("/proc/%d/fd/%d", pid, fd);
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      info.st_size != sizeof(SharedState)) {
    return unreachable;
  }
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file.valid()) return unreachable;
  ASSIGN_OR_RETURN(Mapping state, Map(file));
  if (state->secret != secret) return unreachable;
  if (rank < 1 || rank >= state->size) {
    return Invalid("rank %d cannot join a group of %d", rank, state->size);
  }
  return std::make_unique<SharedMemoryCommunicator>(std::move(file),
                                                    std::move(state), rank);
}

}  // namespace lockstep::ops
