#ifndef LOCKSTEP_OPS_NATIVE_CPU_FLUSH_SUBNORMALS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_FLUSH_SUBNORMALS_H_

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lockstep::ops::cpu {

// While it lives, this thread's arithmetic takes subnormal numbers as 0 and
// gives 0 for them. x86 would spend over a hundred cycles on each.
//
// The compiler does not know that, so the arithmetic belongs behind a call that
// it cannot inline.
class FlushSubnormals {
 public:
  FlushSubnormals() { SetMode(before_ | kFlush); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { SetMode(before_); }

 private:
#ifdef __x86_64__
  static constexpr uint32_t kFlush = 0x8040;  // MXCSR's FTZ and DAZ.
  static uint32_t Mode() { return _mm_getcsr(); }
  static void SetMode(uint32_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint32_t kFlush = 1U << 24;  // FPCR's FZ.
  static uint32_t Mode() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<uint32_t>(mode);
  }
  static void SetMode(uint32_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode}));
  }
#else
  static constexpr uint32_t kFlush = 0;
  static uint32_t Mode() { return 0; }
  static void SetMode(uint32_t /*mode*/) {}
#endif

  const uint32_t before_ = Mode();
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_FLUSH_SUBNORMALS_H_
