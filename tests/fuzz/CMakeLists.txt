find_package(ZLIB REQUIRED)

lockstep_glob(sources targets.cc *_target.cc)
add_library(lockstep_fuzz_targets STATIC ${sources})
target_include_directories(lockstep_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockstep_fuzz_targets PRIVATE
  LOCKSTEP_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
target_link_libraries(lockstep_fuzz_targets PUBLIC lockstep_image lockstep_tokenizer
                      absl::function_ref ZLIB::ZLIB)

# An ordinary build declares it for clang-tidy alone.
add_library(lockstep_libfuzzer_hooks OBJECT EXCLUDE_FROM_ALL libfuzzer_hooks.cc)
target_link_libraries(lockstep_libfuzzer_hooks PUBLIC lockstep_fuzz_targets)

if(LOCKSTEP_FUZZ)
  # The libraries that hold these would take several times as long to build.
  target_sources(lockstep_fuzz_targets PRIVATE
    ${PROJECT_SOURCE_DIR}/models/checkpoint/safetensors_file.cc
    ${PROJECT_SOURCE_DIR}/services/text/chat_template.cc
    ${PROJECT_SOURCE_DIR}/services/text/tool_call_parser.cc)
  target_link_libraries(lockstep_fuzz_targets PRIVATE lockstep_jinja)
  add_executable(lockstep_fuzz)
  target_link_libraries(lockstep_fuzz PRIVATE lockstep_libfuzzer_hooks)
  target_link_options(lockstep_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(lockstep_fuzz_targets PRIVATE -O0)
  lockstep_test(fuzz_seeds LIBRARIES lockstep_fuzz_targets lockstep_models lockstep_text)
endif()
