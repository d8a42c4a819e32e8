if(NOT LOCKSTEP_HAS_CUDA)
  return()
endif()

# Stands in for NCCL, under the name that the product opens.
add_library(lockstep_fake_nccl SHARED
  collective.cc communicator.cc exchange.cc nccl_api.cc)
target_include_directories(lockstep_fake_nccl PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(lockstep_fake_nccl PRIVATE -O0)
target_link_libraries(lockstep_fake_nccl
  PUBLIC lockstep_simulator PRIVATE Threads::Threads)
set_target_properties(lockstep_fake_nccl PROPERTIES
  OUTPUT_NAME nccl SUFFIX .so.2
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

lockstep_test(fake_nccl LIBRARIES lockstep_fake_nccl)
