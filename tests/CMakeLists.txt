include(GoogleTest)

add_library(lockstep_test_support INTERFACE)
target_include_directories(lockstep_test_support INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockstep_test_support INTERFACE
  LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(lockstep_test_support INTERFACE lockstep_core GTest::gmock)

# The folders here mirror the source tree, and each declares its own programs.
file(GLOB_RECURSE lists CONFIGURE_DEPENDS
  RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt)
if(NOT LOCKSTEP_ENGINE)
  list(FILTER lists INCLUDE REGEX "^(ops|ops/python|simulator|simulator/cublas_lt)/CMakeLists")
endif()
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
