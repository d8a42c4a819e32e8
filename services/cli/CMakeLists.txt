add_subdirectory(bench)
add_subdirectory(process)
add_subdirectory(hosting)
add_subdirectory(terminal)

lockstep_library(cli
  PRIVATE lockstep_backends lockstep_front lockstep_hub lockstep_openai
          lockstep_router lockstep_text lockstep_tokenizer lockstep_worker_rpc
          absl::cleanup absl::flags absl::synchronization
          lockstep_hosting lockstep_process lockstep_terminal
          lockstep_http lockstep_image lockstep_load lockstep_telemetry yaml-cpp)

set(features cpu gloo tls)
if(LOCKSTEP_HAS_CUDA)
  list(APPEND features cuda-${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}
                       cublaslt nccl)
endif()
if(LOCKSTEP_SANITIZE)
  list(APPEND features asan ubsan)
endif()
list(JOIN features " " features)
# Each build asks for the commit, and only version.cc is compiled again for a new one.
set(commit_folder ${PROJECT_BINARY_DIR}/generated/commit)
add_custom_target(lockstep_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DCOMMIT=${LOCKSTEP_COMMIT}
          -DOUT=${commit_folder}/commit.h -P ${PROJECT_SOURCE_DIR}/cmake/write_commit.cmake
  BYPRODUCTS ${commit_folder}/commit.h
  COMMENT "Reading the commit"
  VERBATIM)
add_dependencies(lockstep_cli lockstep_commit)
set_source_files_properties(version.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  INCLUDE_DIRECTORIES ${commit_folder}
  COMPILE_DEFINITIONS "LOCKSTEP_VERSION=\"${PROJECT_VERSION}\";LOCKSTEP_FEATURES=\"${features}\"")

# main() lives in the library, which gives it the layered include path.
add_executable(lockstep $<TARGET_OBJECTS:lockstep_cli>)
target_link_libraries(lockstep PRIVATE lockstep_cli)
if(LOCKSTEP_HAS_CUDA)
  # The static runtime opens the driver at its first call, which a router never
  # makes, and lets the program start on a machine that has none.
  target_link_libraries(lockstep PRIVATE lockstep_cuda CUDA::cudart_static)
endif()
install(TARGETS lockstep)

# Installs the program's completion script for `shell` as `path`, under share/.
function(lockstep_install_completion shell path)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/completion.${shell})
  add_custom_command(TARGET lockstep POST_BUILD
    COMMAND lockstep completion ${shell} > ${script} VERBATIM)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  lockstep_install_completion(bash bash-completion/completions/lockstep)
  lockstep_install_completion(zsh zsh/vendor-completions/_lockstep)
  lockstep_install_completion(fish fish/vendor_completions.d/lockstep.fish)
endif()
