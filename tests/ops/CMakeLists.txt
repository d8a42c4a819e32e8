lockstep_test(ops LIBRARIES lockstep_ops)

# The suite above runs the best kernels. These runs cover the others.
set(other_kernels portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND other_kernels avx2)
endif()
foreach(isa IN LISTS other_kernels)
  add_test(NAME ops_${isa} COMMAND ops_test --gtest_filter=-Collectives*)
  set_tests_properties(ops_${isa} PROPERTIES
    ENVIRONMENT LOCKSTEP_CPU_ISA=${isa}
    SKIP_REGULAR_EXPRESSION "this processor runs only")
endforeach()
