// cp.async. Its destination is NaNs from the start of a copy, and gets the data
// only at the wait.

#include <cstring>
#include <utility>

#include "tests/simulator/ptx/addresses.h"
#include "tests/simulator/ptx/instructions.h"

namespace lockstep::simulator {
namespace {

// Fills the copy's data from its first `present` bytes.
template <int kBytes>
bool ReadSource(Warp& warp, uint64_t from, uint32_t present,
                PendingCopies::Copy& copy) {
  Memory& memory = warp.memory();
  const auto read = [&]<int kCount>(uint32_t offset) {
    const std::byte* const data = memory.Locate<Space::kGlobal>(
        {from + offset, kCount, Access::kRead, copy.lane});
    if (data == nullptr) {
      warp.Fail(copy.lane, memory.fault());
      return false;
    }
    std::memcpy(&copy.data[offset], data, kCount);
    return true;
  };
  if (std::cmp_equal(present, kBytes))
    return read.template operator()<kBytes>(0);
  if (std::cmp_greater(present, kBytes)) {
    warp.Fail(copy.lane, {cudaErrorIllegalInstruction,
                          "the source is longer than the copy"});
    return false;
  }
  if (present > 0 && from % kBytes != 0) {
    warp.Fail(copy.lane,
              {cudaErrorMisalignedAddress, "the source is misaligned"});
    return false;
  }
  for (uint32_t offset = 0; offset < present; ++offset) {
    if (!read.template operator()<1>(offset)) return false;
  }
  return true;
}

// Rows: the destination, the source, and how many bytes the source has.
template <int kBytes>
void StartCopies(const Instruction& instruction, Warp& warp) {
  Memory& memory = warp.memory();
  PendingCopies& pending = warp.pending();
  for (const int lane : LanesOf(warp.enabled())) {
    PendingCopies::Copy copy = {.data = {},
                                .to = warp.row(instruction.rows[0])[lane],
                                .bytes = kBytes,
                                .lane = lane,
                                .group = pending.groups[lane]};
    if (!ReadSource<kBytes>(
            warp, ReadLane<uint64_t>(warp.row(instruction.rows[1]), lane),
            warp.row(instruction.rows[2])[lane], copy)) {
      return;
    }
    if (memory.Locate<Space::kShared>(
            {copy.to, kBytes, Access::kWrite, lane}) == nullptr) {
      warp.Fail(lane, memory.fault());
      return;
    }
    memory.StartCopy(copy.to, kBytes);
    pending.copies.push_back(copy);
  }
}

void CommitGroup(const Instruction& /*instruction*/, Warp& warp) {
  for (const int lane : LanesOf(warp.enabled())) ++warp.pending().groups[lane];
}

// Immediate: how many of each lane's newest groups may stay pending.
void AwaitGroups(const Instruction& instruction, Warp& warp) {
  PendingCopies& pending = warp.pending();
  std::erase_if(pending.copies, [&](const PendingCopies::Copy& copy) {
    if ((warp.enabled() >> copy.lane & 1) == 0 ||
        copy.group >= pending.groups[copy.lane] - instruction.immediate) {
      return false;
    }
    warp.memory().FinishCopy(copy.to, copy.data.data(), copy.bytes, copy.lane);
    return true;
  });
}

Row TakeWholeAddress(Decoder& decoder, Space space) {
  const Address address = TakeAddress(decoder, space);
  if (address.offset == 0) return address.base;
  return decoder.Apply(IsWide(space) ? "add.u64" : "add.u32",
                       {address.base, decoder.Constant(address.offset)});
}

void DecodeStart(Decoder& decoder) {
  decoder.Require("global");
  if (TakeSpace(decoder) != Space::kShared) decoder.Fail("unknown copy");
  TakeCacheHints(decoder);
  const Row to = TakeWholeAddress(decoder, Space::kShared);
  const Row from = TakeWholeAddress(decoder, Space::kGlobal);
  const int64_t bytes = decoder.TakeInteger();
  Row present = decoder.Constant(bytes);
  if (decoder.HasOperand()) {
    const Operand& operand = decoder.TakeOperand();
    const Row given = decoder.Input(operand, Holding::kWord);
    // A predicate says that the source is to be ignored.
    present =
        !operand.name.empty() && decoder.Named(operand.name).bits == 1
            ? decoder.Apply("selp.b32", {decoder.Constant(0), present, given})
            : given;
  }
  if (bytes == 4) {
    decoder.Emit(StartCopies<4>, {to, from, present});
  } else if (bytes == 8) {
    decoder.Emit(StartCopies<8>, {to, from, present});
  } else if (bytes == 16) {
    decoder.Emit(StartCopies<16>, {to, from, present});
  } else {
    decoder.Fail("unknown size");
  }
}

}  // namespace

void DecodeAsyncCopy(Decoder& decoder) {
  decoder.Require("async");
  if (decoder.Take("commit_group")) {
    decoder.Emit(CommitGroup, {});
  } else if (decoder.Take("wait_group")) {
    decoder.Emit(AwaitGroups, {}, decoder.TakeInteger());
  } else if (decoder.Take("wait_all")) {
    decoder.Emit(CommitGroup, {});
    decoder.Emit(AwaitGroups, {}, 0);
  } else {
    DecodeStart(decoder);
  }
}

}  // namespace lockstep::simulator
