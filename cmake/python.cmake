# Finds Python, and says where the package is put together.

# pip names its own interpreter. Otherwise scripts/setup's has the tools.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# With its parent on PYTHONPATH, the package can be used without installing it.
set(LOCKSTEP_PYTHON_PACKAGE ${PROJECT_BINARY_DIR}/python/lockstep)

# Adds the files in ARGN, which lie in `folder` of that package, to the wheel.
function(lockstep_python_install folder)
  install(FILES ${ARGN} DESTINATION lockstep/${folder}
          COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

# lockstep_generate_from_operators(generator files... [ARGUMENTS words...])
#
# Runs ops/codegen/<generator>.py, which reads the operators' headers and writes
# the files.
function(lockstep_generate_from_operators generator)
  cmake_parse_arguments(arg "" "" ARGUMENTS ${ARGN})
  set(files ${arg_UNPARSED_ARGUMENTS})
  set(ops ${PROJECT_SOURCE_DIR}/ops)
  file(GLOB inputs CONFIGURE_DEPENDS
    ${ops}/*.h ${ops}/base/*.h ${ops}/codegen/*.py ${ops}/torch/*.toml)
  add_custom_command(OUTPUT ${files}
    COMMAND ${Python_EXECUTABLE} -B -m ops.codegen.${generator} ${files} ${arg_ARGUMENTS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${inputs}
    COMMENT "Generating ${generator} from ops/base/*.h"
    VERBATIM)
endfunction()
