lockstep_library(ops REGISTERS
  SOURCES *.cc collectives/*.cc native/cpu/*.cc native/cpu/simd/*.cc
  PUBLIC lockstep_core absl::function_ref
  PRIVATE hwy::hwy)

# The kernels are built for AVX-512, AVX2, NEON and a portable fallback. They
# keep vectors in structs, which rules out SVE.
target_compile_definitions(lockstep_ops PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
