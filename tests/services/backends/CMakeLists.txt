lockstep_test(backends
  LIBRARIES lockstep_backends lockstep_router lockstep_rpc)
if(LOCKSTEP_HAS_CUDA)
  target_link_libraries(backends_test PRIVATE lockstep_cuda lockstep_simulator)
endif()
# The conformance suite starts `lockstep serve`.
add_dependencies(backends_test lockstep)
target_compile_definitions(backends_test PRIVATE
  LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>")
