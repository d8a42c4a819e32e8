# The programs of the GPU check, which bundle.py gathers. Only the two targets at
# the end build them.
if(NOT LOCKSTEP_HAS_CUDA)
  add_custom_target(lockstep_gpu_bundle_programs
    COMMAND ${CMAKE_COMMAND} -E echo "The GPU bundle needs a build with CUDA."
    COMMAND ${CMAKE_COMMAND} -E false)
  add_custom_target(lockstep_simulated_bundle_programs
    DEPENDS lockstep_gpu_bundle_programs)
  return()
endif()
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

add_library(gpu_workers OBJECT process.cc worker_group.cc)
target_link_libraries(gpu_workers
  PUBLIC lockstep_test_support lockstep_worker_rpc absl::flags absl::flags_parse
  PRIVATE lockstep_worker_protos)

lockstep_test_tool(models_test
  SOURCES models_test.cc LIBRARIES gpu_workers lockstep_backends)
lockstep_test_tool(worker_bench SOURCES worker_bench.cc LIBRARIES gpu_workers)

add_library(gpu_limits_objects OBJECT gpu_limits.cc)
target_link_libraries(gpu_limits_objects PUBLIC lockstep_cuda_headers ${CMAKE_DL_LIBS})

foreach(target gpu_workers models_test worker_bench)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# Links `name` for a real GPU and `name`_simulated, from the libraries in ARGN.
function(lockstep_gpu_program name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} CUDA::cudart_static)
  add_executable(${name}_simulated)
  target_link_libraries(${name}_simulated PRIVATE ${ARGN} lockstep_simulator)
  set_target_properties(${name} ${name}_simulated PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

lockstep_gpu_program(gpu_limits gpu_limits_objects)
lockstep_gpu_program(gpu_ops_test
  ops_test_objects nccl_test_objects lockstep_ops lockstep_cuda GTest::gtest_main)
add_dependencies(gpu_ops_test_simulated lockstep_fake_cublas_lt lockstep_fake_nccl)

add_custom_target(lockstep_gpu_bundle_programs)
add_dependencies(lockstep_gpu_bundle_programs
  lockstep gpu_limits gpu_ops_test models_test worker_bench)
add_custom_target(lockstep_simulated_bundle_programs)
add_dependencies(lockstep_simulated_bundle_programs
  lockstep_simulated gpu_limits_simulated gpu_ops_test_simulated models_test
  worker_bench)
