#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_ADDRESSES_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_ADDRESSES_H_

#include <cstdint>

#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/memory.h"

// What the instructions that use memory share.
namespace lockstep::simulator {

struct Address {
  Row base = kNoRow;
  int64_t offset = 0;
};

// The small spaces have 32-bit addresses.
constexpr bool IsWide(Space space) {
  return space == Space::kGlobal || space == Space::kGeneric;
}

template <Space kSpace>
uint64_t AddressOf(const uint32_t* base, int lane, int64_t offset) {
  if (IsWide(kSpace)) return ReadLane<uint64_t>(base, lane) + offset;
  return static_cast<uint32_t>(base[lane] + offset);
}

inline Space TakeSpace(Decoder& decoder) {
  if (decoder.Take("global") || decoder.Take("const")) return Space::kGlobal;
  if (decoder.Take("shared") || decoder.Take("shared::cta")) {
    return Space::kShared;
  }
  if (decoder.Take("local")) return Space::kLocal;
  return decoder.Take("param") ? Space::kParameter : Space::kGeneric;
}

inline Address TakeAddress(Decoder& decoder, Space space) {
  const Operand& operand = decoder.TakeOperand();
  if (operand.kind != Operand::Kind::kAddress) {
    decoder.Fail("an address was expected");
  }
  const auto offset = static_cast<int64_t>(operand.value);
  if (operand.name.empty()) return {decoder.Constant(0), offset};
  const Register base = decoder.Named(operand.name);
  if (IsWide(space) && base.bits != 64) decoder.Fail("an address is narrow");
  return {base.row, offset};
}

// Takes the modifiers that steer only caches.
inline void TakeCacheHints(Decoder& decoder) {
  decoder.TakeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.TakeAny({"L1::evict_normal", "L1::evict_first", "L1::evict_last",
                   "L1::no_allocate"});
  decoder.TakeAny({"L2::64B", "L2::128B", "L2::256B"});
}

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_ADDRESSES_H_
