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

lockstep_test(fake_cublas_lt LIBRARIES lockstep_fake_cublas_lt lockstep_simulator)
