# liblockstep.so: the contract and the backends, for find_package(Lockstep). An
# archive would lose the objects that only register a backend, a family or an
# operator. A shared library holds them whatever flags link it.
add_library(lockstep_shared SHARED $<TARGET_OBJECTS:lockstep_core>)
add_library(Lockstep::Lockstep ALIAS lockstep_shared)
target_link_libraries(lockstep_shared
  PUBLIC absl::status absl::statusor absl::strings absl::str_format Threads::Threads
  PRIVATE lockstep_backends)
if(LOCKSTEP_HAS_CUDA)
  target_link_libraries(lockstep_shared PRIVATE lockstep_cuda CUDA::cudart_static)
endif()
target_compile_features(lockstep_shared PUBLIC cxx_std_20)
lockstep_export_only(lockstep_shared exports.map)
target_link_options(lockstep_shared PRIVATE -Wl,-Bsymbolic-functions)
set_target_properties(lockstep_shared PROPERTIES
  OUTPUT_NAME lockstep EXPORT_NAME Lockstep LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The installed headers include each other as "lockstep/core/...", so that a
# program's own core/ folder cannot get in their way.
set(include_root ${PROJECT_BINARY_DIR}/generated/library)
set(headers attention_snapshot backend discover metrics options registry status_macros
            stream_chunk text_model token token_channel token_stream)
list(TRANSFORM headers REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/core/\\1.h")
foreach(header IN LISTS headers ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/lockstep.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REPLACE "#include \"core/" "#include \"lockstep/core/" text "${text}")
  string(REGEX MATCH "(core/)?[^/]+$" name ${header})
  file(CONFIGURE OUTPUT ${include_root}/lockstep/${name} CONTENT "@text@" @ONLY)
endforeach()
# The second folder is for programs that include them as this source does.
target_include_directories(lockstep_shared INTERFACE
  $<BUILD_INTERFACE:${include_root}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/lockstep>)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Lockstep)
write_basic_package_version_file(LockstepConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS lockstep_shared EXPORT LockstepTargets)
install(EXPORT LockstepTargets NAMESPACE Lockstep:: DESTINATION ${package_folder})
install(FILES LockstepConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/LockstepConfigVersion.cmake
        DESTINATION ${package_folder})
install(DIRECTORY ${include_root}/lockstep TYPE INCLUDE)
