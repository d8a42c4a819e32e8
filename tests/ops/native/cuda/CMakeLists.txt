if(NOT LOCKSTEP_HAS_CUDA)
  return()
endif()

# Compiled once, for the simulated GPUs here and for real ones in tests/gpu.
add_library(nccl_test_objects OBJECT nccl_test.cc rank_processes.cc)
target_link_libraries(nccl_test_objects PRIVATE lockstep_ops lockstep_test_support)
target_compile_options(nccl_test_objects PRIVATE -O0)

add_executable(nccl_test)
target_link_libraries(nccl_test PRIVATE
  nccl_test_objects lockstep_ops lockstep_cuda lockstep_simulator GTest::gtest_main)
add_dependencies(nccl_test lockstep_fake_nccl)
set_target_properties(nccl_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
gtest_discover_tests(nccl_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
