# The tests build the example against an installed Lockstep. This declares it for
# clang-tidy alone.
add_library(lockstep_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/ask.cc)
target_link_libraries(lockstep_example PRIVATE Lockstep::Lockstep)
