#ifndef LOCKSTEP_OPS_PHILOX_H_
#define LOCKSTEP_OPS_PHILOX_H_

#include <array>
#include <cstdint>

namespace lockstep::ops {

// The Philox4x32-10 counter-based generator of Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3" (2011). Returns its first two words, the first
// in the low half.
constexpr uint64_t Philox(uint64_t key, uint32_t counter) {
  std::array<uint32_t, 4> x = {counter, 0, 0, 0};
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(second >> 32) ^ x[1] ^ key_low,
         static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ x[3] ^ key_high,
         static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return uint64_t{x[1]} << 32 | x[0];
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_PHILOX_H_
