# The Python package's own files, and its gRPC stubs. ops/python adds the operators.

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lockstep
  lockstep/*.py lockstep/*.pyi lockstep/py.typed)
foreach(file IN LISTS files)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/lockstep/${file})
  get_filename_component(folder ${file} DIRECTORY)
  file(MAKE_DIRECTORY ${LOCKSTEP_PYTHON_PACKAGE}/${folder})
  file(CREATE_LINK ${source} ${LOCKSTEP_PYTHON_PACKAGE}/${file} SYMBOLIC)
  lockstep_python_install("${folder}" ${source})
endforeach()

file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/protos/lockstep/v1/*.proto)
set(stubs)
foreach(proto IN LISTS protos)
  get_filename_component(stem ${proto} NAME_WE)
  foreach(suffix pb2.py pb2.pyi pb2_grpc.py pb2_grpc.pyi)
    list(APPEND stubs ${LOCKSTEP_PYTHON_PACKAGE}/v1/${stem}_${suffix})
  endforeach()
endforeach()
# protoc looks for mypy-protobuf's programs on the PATH.
get_filename_component(scripts ${Python_EXECUTABLE} DIRECTORY)
get_filename_component(out ${LOCKSTEP_PYTHON_PACKAGE} DIRECTORY)
add_custom_command(OUTPUT ${stubs}
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_append:${scripts}
          ${Python_EXECUTABLE} -m grpc_tools.protoc --proto_path=${PROJECT_SOURCE_DIR}/protos
          --python_out=${out} --grpc_python_out=${out}
          --mypy_out=quiet:${out} --mypy_grpc_out=quiet:${out} ${protos}
  DEPENDS ${protos}
  COMMENT "Generating Python from lockstep/v1/*.proto"
  VERBATIM)
lockstep_python_install(v1 ${stubs})

# All of the package's Python, which the linters need without the compiled module.
add_custom_target(lockstep_python_sources ALL DEPENDS ${stubs})
