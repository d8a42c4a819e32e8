if(NOT LOCKSTEP_HAS_CUDA)
  return()
endif()

set(library_folder ${PROJECT_BINARY_DIR}/tests/lib)

# The interpreter checks each access that it makes for a kernel, and sanitizers
# would slow it tenfold. Its registers are read as several types.
lockstep_glob(sources ptx/*.cc)
add_library(lockstep_ptx OBJECT ${sources})
target_compile_options(lockstep_ptx PRIVATE -O2 -fno-sanitize=all
  -fno-strict-aliasing -fwrapv -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  include(CheckCXXSourceRuns)
  check_cxx_source_runs(
    "int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
    LOCKSTEP_HOST_HAS_AVX2)
  if(LOCKSTEP_HOST_HAS_AVX2)
    target_compile_options(lockstep_ptx PRIVATE -march=x86-64-v3)
  endif()
endif()

# Stands in for libcudart. It is shared, so that the stand-ins which a program
# opens with dlopen() see the same GPUs.
lockstep_glob(sources runtime/*.cc)
add_library(lockstep_simulator SHARED ${sources})
target_compile_options(lockstep_simulator PRIVATE -O1)
foreach(target IN ITEMS lockstep_ptx lockstep_simulator)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
endforeach()
target_link_libraries(lockstep_ptx PRIVATE lockstep_cuda_headers absl::str_format)
target_link_libraries(lockstep_simulator
  PUBLIC lockstep_cuda_headers
  PRIVATE lockstep_ptx absl::str_format Threads::Threads)
set_target_properties(lockstep_simulator PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${library_folder})
# Its calls must not reach a test's unoptimized copies of templates. And unlike
# DT_RUNPATH, DT_RPATH comes before LD_LIBRARY_PATH and the real NCCL there.
target_link_options(lockstep_simulator
  PRIVATE -Wl,-Bsymbolic-functions
  INTERFACE -Wl,--disable-new-dtags -Wl,-rpath,${library_folder})

if(LOCKSTEP_ENGINE)
  add_executable(lockstep_simulated $<TARGET_OBJECTS:lockstep_cli>)
  target_link_libraries(lockstep_simulated PRIVATE
    lockstep_cli lockstep_cuda lockstep_simulator)
  add_dependencies(lockstep_simulated lockstep_fake_cublas_lt lockstep_fake_nccl)
  set_target_properties(lockstep_simulated PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()
