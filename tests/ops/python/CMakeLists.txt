if(NOT (TARGET lockstep_python AND LOCKSTEP_HAS_CUDA))
  return()
endif()

# lockstep.ops's module on the simulated GPU, which conftest.py loads in its place.
add_library(lockstep_python_simulated MODULE)
set_target_properties(lockstep_python_simulated PROPERTIES PREFIX "")
lockstep_link_python_module(lockstep_python_simulated
  ${PROJECT_BINARY_DIR}/tests/python lockstep_simulator)
add_dependencies(lockstep_python_simulated lockstep_fake_cublas_lt)
