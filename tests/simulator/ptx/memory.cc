#include "tests/simulator/ptx/memory.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"

namespace lockstep::simulator {
namespace {

constexpr auto kUnwritten = std::byte{0xFF};
constexpr int kWidestAccess = 16;

}  // namespace

Memory::Memory(const KernelLaunch& launch, const Allocations& allocations)
    : launch_(launch),
      allocations_(allocations),
      parameters_(launch.parameters) {
  const uint32_t end =
      launch.kernel->dynamic_shared_start + launch.dynamic_shared_bytes;
  // An aligned access that starts inside then also ends inside.
  const size_t size = (end / kWidestAccess + 1) * kWidestAccess;
  shared_.resize(size);
  shared_writes_.resize(size, kUnallocated);
  shared_reads_.resize(size);
  const dim3& threads = launch.threads;
  local_.resize(launch.kernel->local_bytes * threads.x * threads.y * threads.z);
}

void Memory::StartBlock() {
  const auto renew = [&](ByteRange range) {
    std::memset(&shared_[range.start], 0xFF, range.size);
    std::memset(&shared_writes_[range.start], 0, range.size * sizeof(Stamp));
    std::memset(&shared_reads_[range.start], 0, range.size * sizeof(Stamp));
  };
  const Kernel& kernel = *launch_.kernel;
  std::ranges::for_each(kernel.shared_variables, renew);
  renew({kernel.dynamic_shared_start, launch_.dynamic_shared_bytes});
  std::ranges::fill(local_, kUnwritten);
  clock_.StartBlock();
}

void Memory::StartTurn(int warp) {
  first_thread_ = warp * kLanes;
  clock_.StartTurn();
}

void Memory::StartCopy(uint32_t to, int bytes) {
  std::fill_n(&shared_[to], bytes, kUnwritten);
  std::fill_n(&shared_writes_[to], bytes, kAwaitingCopy);
}

void Memory::FinishCopy(uint32_t to, const std::byte* from, int bytes,
                        int lane) {
  std::memcpy(&shared_[to], from, bytes);
  std::fill_n(&shared_writes_[to], bytes, clock_.StampOf(lane));
}

Memory::Page* Memory::FindPage(uint64_t number) { return &pages_[number]; }

bool Memory::RewritesValue(Request request, History history,
                           const std::byte* data) {
  return request.value != nullptr &&
         std::memcmp(request.value, data, request.bytes) == 0 &&
         std::none_of(history.writes, history.writes + request.bytes,
                      [](Stamp then) { return (then & kAtomicUpdate) != 0; });
}

bool Memory::FindAllocation(Request request) {
  const Allocation* const below =
      AllocationBelow(allocations_, request.address);
  if (below == nullptr || !below->Holds(request.address, request.bytes)) {
    std::string cause = "lies outside every allocation";
    if (below != nullptr) {
      absl::StrAppendFormat(&cause, ": at offset %d of one of %d bytes",
                            request.address - below->address, below->size);
    }
    Refuse(cudaErrorIllegalAddress, request, cause);
    return false;
  }
  if (below->gpu != launch_.gpu && below->gpu != Allocation::kPinnedHost) {
    Refuse(cudaErrorIllegalAddress, request,
           absl::StrFormat("lies in the memory of GPU %d", below->gpu));
    return false;
  }
  allocation_ = *below;
  return true;
}

std::byte* Memory::LocateElsewhere(Space space, Request request) {
  if (space == Space::kGeneric) {
    space = Space::kGlobal;
    for (const Space other :
         {Space::kShared, Space::kLocal, Space::kParameter}) {
      if ((request.address - WindowOf(other)) >> 32 == 0) space = other;
    }
    request.address -= WindowOf(space);
  }
  if (space == Space::kGlobal) return LocateGlobal(request);
  if (space == Space::kShared) return LocateShared(request);

  const uint64_t end = request.address + request.bytes;
  if (space == Space::kLocal) {
    const uint32_t size = launch_.kernel->local_bytes;
    if (end <= size) {
      return &local_[(first_thread_ + request.lane) * size + request.address];
    }
    return Refuse(cudaErrorIllegalAddress, request,
                  "lies outside the thread's local memory");
  }
  if (end <= parameters_.size() && request.access == Access::kRead) {
    return &parameters_[request.address];
  }
  return Refuse(cudaErrorIllegalAddress, request,
                "is no read within the kernel's parameters");
}

std::byte* Memory::Refuse(cudaError_t code, const Request& request,
                          const std::string& cause) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"a read", "a write", "an update"});
  fault_ = {code, absl::StrFormat("%s of %d bytes at %#x %s",
                                  kNames[static_cast<int>(request.access)],
                                  request.bytes, request.address, cause)};
  return nullptr;
}

std::byte* Memory::RefuseMisaligned(Request request) {
  return Refuse(cudaErrorMisalignedAddress, request, "is misaligned");
}

std::byte* Memory::RefuseOutsideShared(Request request) {
  return Refuse(
      cudaErrorIllegalAddress, request,
      absl::StrFormat("lies outside the block's shared memory, whose dynamic "
                      "part is %d bytes at %#x",
                      launch_.dynamic_shared_bytes,
                      launch_.kernel->dynamic_shared_start));
}

std::byte* Memory::RefuseRace(Request request, const Stamp* stamps,
                              std::string_view earlier, Space space) {
  Stamp racing = 0;
  for (int i = 0; i < request.bytes; ++i) {
    if (clock_.Races(stamps[i], clock_.StampOf(request.lane))) {
      racing = std::max(racing, stamps[i]);
    }
  }
  if (racing == kUnallocated) return RefuseOutsideShared(request);
  if (racing == kAwaitingCopy) {
    return Refuse(cudaErrorLaunchFailure, request,
                  "touches the destination of a cp.async before its wait");
  }
  return Refuse(cudaErrorLaunchFailure, request,
                absl::StrFormat("of %s memory races with a %s by %s",
                                space == Space::kShared ? "shared" : "global",
                                earlier, clock_.Author(racing)));
}

}  // namespace lockstep::simulator
