# Compiled once, for the simulated GPU here and for the real one in tests/gpu.
lockstep_glob(sources *.cc)
if(LOCKSTEP_OPS)
  # Of the files with tests, those that call one of the listed operators, or the
  # one that tests dispatch itself.
  string(JOIN "|" listed ${LOCKSTEP_ALLOWED_OPS} Probe)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} calls REGEX "[^A-Za-z](${listed})::Call")
    if(source MATCHES "_(test|suite)\\.cc$" AND NOT calls)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  # Such a file may test other operators too.
  set(skip_absent SKIP_REGULAR_EXPRESSION "SKIPPED|no slot for the device")
endif()
add_library(ops_test_objects OBJECT ${sources})
target_link_libraries(ops_test_objects PRIVATE lockstep_ops lockstep_test_support)
target_compile_options(ops_test_objects PRIVATE -O0)

add_executable(ops_test)
target_link_libraries(ops_test PRIVATE
  ops_test_objects lockstep_ops GTest::gtest_main)
if(LOCKSTEP_HAS_CUDA)
  target_link_libraries(ops_test PRIVATE lockstep_cuda lockstep_simulator)
  # Without it the tests would open the real library.
  add_dependencies(ops_test lockstep_fake_cublas_lt)
endif()
set_target_properties(ops_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
gtest_discover_tests(ops_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS smoke ${skip_absent})
if(LOCKSTEP_OPS)
  return()
endif()

# The suite above runs the best kernels. These runs cover the others.
set(other_kernels portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND other_kernels avx2 avx512)
endif()
foreach(isa IN LISTS other_kernels)
  add_test(NAME ops_${isa}
    COMMAND ops_test --gtest_filter=-Collectives*:*/cuda)
  set_tests_properties(ops_${isa} PROPERTIES
    ENVIRONMENT LOCKSTEP_CPU_ISA=${isa}
    SKIP_REGULAR_EXPRESSION "this processor runs only")
endforeach()
