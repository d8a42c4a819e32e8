if(NOT LOCKSTEP_HAS_CUDA)
  return()
endif()

add_library(lockstep_fake_cublas_lt SHARED api.cc arithmetic.cc)
target_include_directories(lockstep_fake_cublas_lt PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(lockstep_fake_cublas_lt PRIVATE -O1)
target_link_libraries(lockstep_fake_cublas_lt PRIVATE lockstep_simulator)
set_target_properties(lockstep_fake_cublas_lt PROPERTIES
  OUTPUT_NAME cublasLt SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
# Without it they would open the real library.
foreach(program IN ITEMS lockstep_simulated ops_test)
  add_dependencies(${program} lockstep_fake_cublas_lt)
endforeach()

lockstep_test(fake_cublas_lt LIBRARIES lockstep_fake_cublas_lt lockstep_simulator)
