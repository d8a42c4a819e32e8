#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PREFETCH_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_PREFETCH_H_

#include <cstdint>

namespace lockstep::ops::cpu {

// Asks for a byte in each `stride`, which by default is each cache line.
inline void PrefetchBytes(const void* first, int64_t count,
                          int64_t stride = 64) {
  for (int64_t at = 0; at < count; at += stride) {
    __builtin_prefetch(static_cast<const char*>(first) + at);
    // GCC deletes a loop, or a call, that does nothing but prefetch.
    asm volatile("");
  }
}

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_PREFETCH_H_
