# Functions that declare Lockstep's libraries and tests.

# Sets `out` to the files that the patterns in ARGN match.
function(lockstep_glob out)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${out} ${sources} PARENT_SCOPE)
  # Later versions of CMake would join these too, and they share private names.
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# lockstep_library(name [REGISTERS] [SOURCES patterns...]
#                  [PUBLIC libraries...] [PRIVATE libraries...])
#
# Declares lockstep_<name> from the current folder's *.cc, or from SOURCES.
#
# The source root is on no include path. Each library instead exports a folder
# that holds one link to its own sources, so an #include of a layer that is not
# a dependency fails to compile.
#
# REGISTERS links every object into the final program. Files that only run a
# static registration would be dropped from an archive.
function(lockstep_library name)
  cmake_parse_arguments(arg "REGISTERS" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(target lockstep_${name})
  if(NOT arg_SOURCES)
    set(arg_SOURCES *.cc)
  endif()
  lockstep_glob(sources ${arg_SOURCES})
  if(arg_REGISTERS)
    add_library(${target} INTERFACE)
    add_library(${target}_objects OBJECT ${sources})
    target_link_libraries(${target} INTERFACE
      ${target}_objects $<TARGET_OBJECTS:${target}_objects>)
    set(target ${target}_objects)
  else()
    add_library(${target} STATIC ${sources})
  endif()

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# lockstep_test(name [SOURCES patterns...] LIBRARIES libraries...)
#
# Declares the GoogleTest program <name>_test from the current folder's
# *_test.cc, or from SOURCES.
function(lockstep_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  if(NOT arg_SOURCES)
    set(arg_SOURCES *_test.cc)
  endif()
  lockstep_glob(sources ${arg_SOURCES})
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES}
                        lockstep_test_support GTest::gtest_main)
  # Optimizing test bodies costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60)
endfunction()

# lockstep_test_tool(name SOURCES patterns... LIBRARIES libraries...)
#
# Declares a program in tests/bin that Python tests or benchmarks drive.
function(lockstep_test_tool name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  lockstep_glob(sources ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# Hides all symbols of a shared `target` but those that the version script names.
function(lockstep_export_only target script)
  get_filename_component(script ${script} ABSOLUTE)
  target_link_options(${target} PRIVATE -Wl,--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
