lockstep_glob_operators(cpu_sources native/cpu/*.cc)
lockstep_library(ops REGISTERS
  SOURCES *.cc check/*.cc collectives/*.cc ${cpu_sources} native/cpu/simd/*.cc
          vendor/*.cc
  PUBLIC lockstep_core absl::function_ref
  PRIVATE hwy::hwy)
# Highway compiles it once for each instruction set, by including it again.
set_source_files_properties(native/cpu/simd/kernels.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

if(LOCKSTEP_ENGINE)
  add_subdirectory(collectives/network)
endif()
if(LOCKSTEP_HAS_CUDA)
  add_subdirectory(native/cuda)
endif()
if(LOCKSTEP_PYTHON AND LOCKSTEP_PYTHON_OPS)
  if(LOCKSTEP_ATEN)
    add_subdirectory(torch)
  endif()
  add_subdirectory(python)
endif()
