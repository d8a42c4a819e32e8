add_subdirectory(bench)

lockstep_library(cli
  PRIVATE lockstep_backends lockstep_front lockstep_hub lockstep_openai
          lockstep_router lockstep_text lockstep_tokenizer lockstep_worker_rpc
          absl::cleanup absl::flags absl::synchronization PkgConfig::utf8proc
          lockstep_http lockstep_image lockstep_load lockstep_telemetry yaml-cpp)
target_compile_definitions(lockstep_cli PRIVATE
  LOCKSTEP_VERSION="${PROJECT_VERSION}")

# main() lives in the library, which gives it the layered include path.
add_executable(lockstep $<TARGET_OBJECTS:lockstep_cli>)
target_link_libraries(lockstep PRIVATE lockstep_cli)
if(LOCKSTEP_HAS_CUDA)
  # The static runtime opens the driver at its first call, which a router never
  # makes, and lets the program start on a machine that has none.
  target_link_libraries(lockstep PRIVATE lockstep_cuda CUDA::cudart_static)
endif()
