if(NOT LOCKSTEP_HAS_CUDA)
  return()
endif()

lockstep_glob(sources *.cu)
add_library(simulator_test_kernels OBJECT ${sources})
target_include_directories(simulator_test_kernels PRIVATE ${PROJECT_SOURCE_DIR})

lockstep_test(simulator SOURCES kernel_test.cc runtime_test.cc
  LIBRARIES simulator_test_kernels lockstep_simulator)
lockstep_test(simulator_decoding SOURCES decoding_test.cc
  LIBRARIES lockstep_cuda lockstep_simulator)

# CuTe's headers come with a wheel in ../requirements.txt.
lockstep_glob(found
  ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/cutlass_library/source/include)
if(NOT found)
  add_test(NAME simulator_fragments COMMAND sh -c
    "echo 'CuTe is not in .venv: run make test, which installs it'; exit 1")
  return()
endif()
list(GET found 0 cute_folder)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
lockstep_test(simulator_fragments SOURCES fragments_test.cc
  LIBRARIES simulator_test_kernels lockstep_simulator)
target_include_directories(simulator_fragments_test SYSTEM PRIVATE
  ${cute_folder} ${cccl_folders})
