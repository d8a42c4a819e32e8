cmake_minimum_required(VERSION 3.25)
project(Lockstep VERSION 0.1.0 LANGUAGES C CXX)

option(LOCKSTEP_BUILD_TESTS "Build the tests and benchmarks" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
option(LOCKSTEP_SANITIZE "Build with ASan and UBSan" OFF)
option(LOCKSTEP_FUZZ "Build for libFuzzer, which needs clang" OFF)
set(LOCKSTEP_CUDA AUTO CACHE STRING "Build for CUDA: ON, OFF or AUTO")

include(cmake/compiler.cmake)
include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Lowest layer first: a folder may use only those listed before it.
add_subdirectory(core)
add_subdirectory(telemetry)
add_subdirectory(protos)
add_subdirectory(ops)
add_subdirectory(models)
add_subdirectory(worker)
add_subdirectory(services)

if(LOCKSTEP_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(LOCKSTEP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
