# lockstep.ops: a module and its Python side, both generated from ops/base/.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${LOCKSTEP_PYTHON_PACKAGE}/ops)
set(bindings ${PROJECT_BINARY_DIR}/generated/python/bindings.cc)
set(python_files ${package}/_operators.py ${package}/_operators.pyi)
lockstep_generate_from_operators(bindings ${bindings} ${python_files})
add_custom_target(lockstep_generated_bindings DEPENDS ${bindings} ${python_files})
add_dependencies(lockstep_python_sources lockstep_generated_bindings)
lockstep_python_install(ops ${python_files})

nanobind_add_module(lockstep_python NB_SUPPRESS_WARNINGS)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_compile_options(nanobind-static PRIVATE -w)

# Apart from the module, so that the tests can link it to the simulated GPU too.
lockstep_library(bindings REGISTERS PUBLIC lockstep_ops nanobind-static)
target_sources(lockstep_bindings_objects PRIVATE ${bindings})
add_dependencies(lockstep_bindings_objects lockstep_generated_bindings)
target_compile_options(lockstep_bindings_objects PRIVATE -Os -fvisibility=hidden)
if(LOCKSTEP_HAS_CUDA)
  target_compile_definitions(lockstep_bindings_objects PRIVATE LOCKSTEP_HAS_CUDA)
  target_link_libraries(lockstep_bindings_objects PRIVATE lockstep_cuda_headers)
endif()

# Makes `target` the module `_native` in `folder`. ARGN is a CUDA runtime.
function(lockstep_link_python_module target folder)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:lockstep_bindings_objects>)
  target_link_libraries(${target} PRIVATE lockstep_bindings lockstep_ops)
  if(LOCKSTEP_HAS_CUDA)
    target_link_libraries(${target} PRIVATE lockstep_cuda ${ARGN})
  endif()
  if(LOCKSTEP_ATEN)
    target_link_libraries(${target} PRIVATE lockstep_aten)
  endif()
  lockstep_export_only(${target} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _native LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${folder}
    INSTALL_RPATH_USE_LINK_PATH ${LOCKSTEP_ATEN})
endfunction()

lockstep_link_python_module(lockstep_python ${package} CUDA::cudart_static)
install(TARGETS lockstep_python LIBRARY DESTINATION lockstep/ops
        COMPONENT python EXCLUDE_FROM_ALL)
