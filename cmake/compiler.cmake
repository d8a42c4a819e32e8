# Compiler and linker settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Library headers and their templates are most of a file's cost, so compiling
# files together is about three times as fast.
option(CMAKE_UNITY_BUILD "Compile a target's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It takes an included .cc file for a header.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

# The kernels unroll by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Adds options for C++, which nvcc would misread.
function(lockstep_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

# The same objects go into the program, the library and the Python module. Nothing
# may replace their functions, so they are inlined as in a program.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
lockstep_cxx_options(-fno-semantic-interposition -fvisibility-inlines-hidden)

# A multiply and an add fuse only where the source says so. Otherwise two
# instantiations of one kernel could round differently.
lockstep_cxx_options(-ffp-contract=off)
lockstep_cxx_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
if(LOCKSTEP_WERROR)
  lockstep_cxx_options(-Werror)
endif()

if(LOCKSTEP_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  lockstep_cxx_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                       -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

if(LOCKSTEP_FUZZ)
  # Warnings are left to the ordinary build: clang warns about libstdc++ itself.
  lockstep_cxx_options(-fsanitize=fuzzer-no-link -w)
  # libstdc++ then checks indexes that stay within an allocation.
  add_compile_definitions(_GLIBCXX_ASSERTIONS
                          FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

find_program(LOCKSTEP_MOLD mold)
if(LOCKSTEP_MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(-Wl,--as-needed -Wl,--build-id=sha1)
