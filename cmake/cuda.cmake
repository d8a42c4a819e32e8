# Finds the CUDA toolkit, and sets LOCKSTEP_HAS_CUDA.

set(LOCKSTEP_HAS_CUDA OFF)
if(NOT LOCKSTEP_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
find_path(LOCKSTEP_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT CUDAToolkit_FOUND OR NOT LOCKSTEP_NCCL_INCLUDE_DIR)
  set(missing "the CUDA 13 toolkit and nccl.h were not both found")
  if(NOT LOCKSTEP_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "LOCKSTEP_CUDA is ${LOCKSTEP_CUDA}, but ${missing}")
  endif()
  message(NOTICE "Lockstep is built for the CPU only: ${missing}")
  return()
endif()

set(LOCKSTEP_HAS_CUDA ON)
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# CMake 3.25 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

set(nvcc_options
  --expt-relaxed-constexpr
  # One PTX is assembled for each GPU, and is kept as text for later GPUs. So
  # the tests' simulator runs the very code that every GPU gets.
  "--generate-code=arch=compute_80,code=[sm_80,sm_89,sm_90,compute_80]"
  --no-compress
  # As -ffp-contract=off does for the host.
  --fmad=false
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(LOCKSTEP_WERROR)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

add_library(lockstep_cuda_headers INTERFACE)
target_include_directories(lockstep_cuda_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${LOCKSTEP_NCCL_INCLUDE_DIR})
