#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_MEMORY_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_MEMORY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/simulator/ptx/launch.h"
#include "tests/simulator/ptx/races.h"

namespace lockstep::simulator {

// Constants live in global memory. A generic address is a global one, unless it
// lies in the window of another space.
enum class Space { kGlobal, kShared, kLocal, kParameter, kGeneric };

constexpr uint64_t WindowOf(Space space) {
  return static_cast<uint64_t>(space) << 60;
}

// One thread's access.
struct Request {
  uint64_t address = 0;
  int bytes = 0;  // A power of two.
  Access access = Access::kRead;
  int lane = 0;
  // What a write stores. Threads that write the same value do not race.
  const void* value = nullptr;
};

// The memory of one launch. Locate() checks an access and gives its bytes, or
// gives null and leaves the cause in fault().
class Memory {
 public:
  Memory(const KernelLaunch& launch, const Allocations& allocations);

  // Makes shared and local memory new.
  void StartBlock();
  void StartTurn(int warp);
  RaceClock& clock() { return clock_; }

  template <Space kSpace>
  [[gnu::always_inline]] std::byte* Locate(const Request& request) {
    if ((request.address & (request.bytes - 1)) != 0) {
      return RefuseMisaligned(request);
    }
    if constexpr (kSpace == Space::kShared) return LocateShared(request);
    if constexpr (kSpace == Space::kGlobal) return LocateGlobal(request);
    return LocateElsewhere(kSpace, request);
  }

  // For cp.async, whose destination was located for a write.
  void StartCopy(uint32_t to, int bytes);
  void FinishCopy(uint32_t to, const std::byte* from, int bytes, int lane);

  const KernelFault& fault() const { return fault_; }

 private:
  // The history of global memory is kept in pages, for one launch.
  static constexpr int kPageBytes = 1024;
  struct Page {
    std::array<Stamp, kPageBytes> writes;
    std::array<Stamp, kPageBytes> reads;
  };
  struct RecentPage {
    uint64_t number = 0;
    Page* page = nullptr;
  };

  [[gnu::always_inline]] std::byte* LocateShared(const Request& request) {
    const uint64_t at = request.address;
    if (at >= shared_.size()) return RefuseOutsideShared(request);
    return Track(request, {&shared_writes_[at], &shared_reads_[at]},
                 &shared_[at], Space::kShared);
  }

  [[gnu::always_inline]] std::byte* LocateGlobal(const Request& request) {
    if (!allocation_.Holds(request.address, request.bytes) &&
        !FindAllocation(request)) {
      return nullptr;
    }
    std::byte* const data =
        allocation_.data + (request.address - allocation_.address);
    if (launch_.kernel->has_fence) return data;
    const uint64_t number = request.address / kPageBytes;
    RecentPage& recent = recent_pages_[number % recent_pages_.size()];
    if (recent.number != number) recent = {number, FindPage(number)};
    const uint64_t at = request.address % kPageBytes;
    return Track(request, {&recent.page->writes[at], &recent.page->reads[at]},
                 data, Space::kGlobal);
  }

  [[gnu::always_inline]] std::byte* Track(const Request& request,
                                          History history, std::byte* data,
                                          Space space) {
    const RaceClock clock = clock_;  // A copy, which stores cannot change.
    const Stamp mine = clock.StampOf(request.lane);
    const int bytes = request.bytes;
    const Stamp benign = request.access == Access::kAtomic ? kAtomicUpdate : 0;
    if (clock.AnyRaces(history.writes, bytes, mine, benign) &&
        !RewritesValue(request, history, data)) {
      return RefuseRace(request, history.writes, "write", space);
    }
    if (request.access == Access::kRead) {
      clock.Record(history.reads, bytes, mine);
      return data;
    }
    if (clock.AnyRaces(history.reads, bytes, mine)) {
      return RefuseRace(request, history.reads, "read", space);
    }
    if (request.access == Access::kAtomic) {
      clock.RecordAtomic(history.writes, bytes, mine);
    } else {
      clock.Record(history.writes, bytes, mine);
    }
    return data;
  }

  Page* FindPage(uint64_t number);
  static bool RewritesValue(Request request, History history,
                            const std::byte* data);
  bool FindAllocation(Request request);
  std::byte* LocateElsewhere(Space space, Request request);

  std::byte* Refuse(cudaError_t code, const Request& request,
                    const std::string& cause);
  std::byte* RefuseMisaligned(Request request);
  std::byte* RefuseOutsideShared(Request request);
  std::byte* RefuseRace(Request request, const Stamp* stamps,
                        std::string_view earlier, Space space);

  const KernelLaunch& launch_;
  const Allocations& allocations_;
  RaceClock clock_;
  int first_thread_ = 0;  // Of the warp whose turn it is.

  Allocation allocation_;  // The last one used.
  // Sparse, since a launch touches little of a KV pool.
  std::unordered_map<uint64_t, Page> pages_;
  std::array<RecentPage, 256> recent_pages_;
  std::vector<std::byte> shared_;
  std::vector<Stamp> shared_writes_;
  std::vector<Stamp> shared_reads_;
  std::vector<std::byte> local_;
  std::vector<std::byte> parameters_;
  KernelFault fault_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_MEMORY_H_
