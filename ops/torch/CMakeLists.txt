# ATen in slot 8. It is that of Torch_ROOT, the folder of a `torch` package; or else
# of the one that Python would import; or else the distribution's libtorch.
# PyTorch's own CMake package is not used, since it sets up all of CUDA.
if(NOT Torch_ROOT)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -P -c
            "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
    OUTPUT_VARIABLE Torch_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(LOCKSTEP_ATEN_INCLUDE_DIR ATen/ATen.h HINTS ${Torch_ROOT}/include)
find_library(LOCKSTEP_TORCH_CPU torch_cpu HINTS ${Torch_ROOT}/lib)
find_library(LOCKSTEP_C10 c10 HINTS ${Torch_ROOT}/lib)
if(NOT (LOCKSTEP_ATEN_INCLUDE_DIR AND LOCKSTEP_TORCH_CPU AND LOCKSTEP_C10))
  message(FATAL_ERROR "LOCKSTEP_ATEN needs libtorch: set Torch_ROOT to the folder of "
                      "Python's torch package, or run `scripts/setup aten`")
endif()

set(direct_calls ${PROJECT_BINARY_DIR}/generated/aten/direct_calls.cc)
lockstep_generate_from_operators(aten ${direct_calls} ARGUMENTS ${LOCKSTEP_ALLOWED_OPS})

lockstep_glob_operators(sources *.cc)
lockstep_library(aten REGISTERS SOURCES ${sources}
  PUBLIC lockstep_ops ${LOCKSTEP_TORCH_CPU} ${LOCKSTEP_C10})
target_sources(lockstep_aten_objects PRIVATE ${direct_calls})
target_include_directories(lockstep_aten_objects SYSTEM PRIVATE ${LOCKSTEP_ATEN_INCLUDE_DIR})
# The work is in ATen, whose headers are slow to optimize.
target_compile_options(lockstep_aten_objects PRIVATE -O1)
