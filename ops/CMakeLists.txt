lockstep_library(ops REGISTERS
  SOURCES *.cc check/*.cc collectives/*.cc
          native/cpu/*.cc native/cpu/simd/*.cc
  PUBLIC lockstep_core absl::function_ref
  PRIVATE hwy::hwy)

if(LOCKSTEP_HAS_CUDA)
  add_subdirectory(native/cuda)
endif()
