#include "tests/simulator/ptx/grid.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_format.h"
#include "tests/simulator/ptx/memory.h"
#include "tests/simulator/ptx/warp.h"

namespace lockstep::simulator {
namespace {

using Triple = std::array<uint32_t, 3>;

Triple AxesOf(const dim3& shape) { return {shape.x, shape.y, shape.z}; }

uint64_t Volume(const dim3& shape) {
  return uint64_t{shape.x} * shape.y * shape.z;
}

Triple Coordinates(uint64_t index, const dim3& shape) {
  return {static_cast<uint32_t>(index % shape.x),
          static_cast<uint32_t>(index / shape.x % shape.y),
          static_cast<uint32_t>(index / shape.x / shape.y)};
}

std::string Demangle(std::string_view symbol) {
  const std::string mangled(symbol);
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
      std::free);
  return name == nullptr ? mangled : name.get();
}

void Broadcast(const Warp& warp, int row, uint32_t value) {
  std::fill_n(warp.row(row), kLanes, value);
}

void Broadcast(const Warp& warp, int row, const Triple& values) {
  for (const uint32_t value : values) Broadcast(warp, row++, value);
}

// Runs one block after another on the same warps.
class Grid {
 public:
  Grid(const KernelLaunch& launch, const Allocations& allocations)
      : launch_(launch),
        threads_(Volume(launch.threads)),
        memory_(launch, allocations) {
    struct alignas(64) AlignedRow {
      std::array<uint32_t, kLanes> words;
    };
    // Kept, since fresh pages would cost more than most launches.
    static auto& registers = *new std::vector<AlignedRow>;
    const size_t warps = (threads_ + kLanes - 1) / kLanes;
    const Kernel& kernel = *launch.kernel;
    registers.resize(std::max(registers.size(), warps * kernel.rows));
    warps_.reserve(warps);
    for (size_t index = 0; index < warps; ++index) {
      warps_.emplace_back(kernel, memory_,
                          registers[index * kernel.rows].words.data());
      SetConstants(index);
    }
  }

  std::optional<KernelFault> RunBlock(uint64_t index) {
    block_ = Coordinates(index, launch_.blocks);
    memory_.StartBlock();
    int left = threads_;
    for (Warp& warp : warps_) {
      Broadcast(warp, kBlockId, block_);
      warp.Start(kEveryLane >> std::max(kLanes - left, 0));
      left -= kLanes;
    }
    while (std::ranges::any_of(warps_, &Warp::live)) {
      if (std::optional<KernelFault> fault = RunToBarrier()) return fault;
    }
    return std::nullopt;
  }

 private:
  void SetConstants(int index) {
    const Warp& warp = warps_[index];
    for (const auto& [row, value] : launch_.kernel->constants) {
      Broadcast(warp, row, value);
    }
    for (const auto& [row, variable] : launch_.kernel->variables) {
      Broadcast(warp, row, launch_.variables[variable]);
      Broadcast(warp, row + 1, launch_.variables[variable] >> 32);
    }
    Broadcast(warp, kThreadCount, AxesOf(launch_.threads));
    Broadcast(warp, kBlockCount, AxesOf(launch_.blocks));
    for (int lane = 0; lane < kLanes; ++lane) {
      warp.row(kLaneNumber)[lane] = lane;
      const Triple id = Coordinates(index * kLanes + lane, launch_.threads);
      for (int axis = 0; axis < 3; ++axis) {
        warp.row(kThreadId + axis)[lane] = id[axis];
      }
    }
  }

  // Gives each warp a turn. Threads that have ended count as arrived.
  std::optional<KernelFault> RunToBarrier() {
    std::optional<int> barrier;
    Tally total;
    for (size_t index = 0; index < warps_.size(); ++index) {
      Warp& warp = warps_[index];
      if (warp.live() == 0) continue;
      memory_.StartTurn(index);
      warp.Run();
      if (memory_.clock().exhausted()) {
        warp.Fail(0, {cudaErrorLaunchTimeout, "the launch runs for too long"});
      }
      if (!warp.fault().has_value() && warp.live() != 0) {
        if (!barrier.has_value()) barrier = warp.last_instruction();
        if (barrier != warp.last_instruction()) {
          warp.Fail(std::countr_zero(warp.live()),
                    {cudaErrorIllegalInstruction,
                     "the block diverges: its warps wait at two barriers"});
        }
        total.threads += warp.tally().threads;
        total.ayes += warp.tally().ayes;
      }
      if (warp.fault().has_value()) return Describe(index, *warp.fault());
    }
    for (Warp& warp : warps_) warp.tally() = total;
    memory_.clock().PassBlockBarrier();
    return std::nullopt;
  }

  KernelFault Describe(int warp, const Warp::Fault& fault) const {
    const Triple thread =
        Coordinates(warp * kLanes + fault.lane, launch_.threads);
    return {fault.cause.code,
            absl::StrFormat(
                "kernel %s, block (%d, %d, %d), thread (%d, %d, %d): %s, in "
                "`%s`",
                Demangle(launch_.kernel->name), block_[0], block_[1], block_[2],
                thread[0], thread[1], thread[2], fault.cause.description,
                launch_.kernel->statements[fault.instruction])};
  }

  const KernelLaunch& launch_;
  const int threads_;
  Memory memory_;
  std::vector<Warp> warps_;
  Triple block_ = {};
};

}  // namespace

std::optional<KernelFault> RunKernel(const KernelLaunch& launch,
                                     const Allocations& allocations) {
  Grid grid(launch, allocations);
  for (uint64_t block = 0; block < Volume(launch.blocks); ++block) {
    if (std::optional<KernelFault> fault = grid.RunBlock(block)) return fault;
  }
  return std::nullopt;
}

}  // namespace lockstep::simulator
