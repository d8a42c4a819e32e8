lockstep_library(ops REGISTERS
  SOURCES *.cc check/*.cc collectives/*.cc
          native/cpu/*.cc native/cpu/simd/*.cc
  PUBLIC lockstep_core absl::function_ref
  PRIVATE hwy::hwy)
# Highway compiles it once for each instruction set, by including it again.
set_source_files_properties(native/cpu/simd/kernels.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(collectives/network)
if(LOCKSTEP_HAS_CUDA)
  add_subdirectory(native/cuda)
endif()
