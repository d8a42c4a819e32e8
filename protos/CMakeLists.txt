# Declares lockstep_<name> from the .proto files of `folder`. Its headers are
# included as "<folder>/x.pb.h" and "<folder>/x.grpc.pb.h".
function(lockstep_proto_library name folder)
  set(target lockstep_${name})
  lockstep_glob(protos ${folder}/*.proto)
  if(NOT protos)
    add_library(${target} INTERFACE)
    return()
  endif()
  set(root ${PROJECT_BINARY_DIR}/generated/${name})
  file(MAKE_DIRECTORY ${root})
  set(outputs)
  foreach(proto IN LISTS protos)
    get_filename_component(stem ${proto} NAME_WE)
    foreach(suffix pb.cc pb.h grpc.pb.cc grpc.pb.h)
      list(APPEND outputs ${root}/${folder}/${stem}.${suffix})
    endforeach()
  endforeach()
  add_custom_command(OUTPUT ${outputs}
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${root} --grpc_out=${root}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${protos}
    DEPENDS ${protos}
    COMMENT "Generating C++ from ${folder}/*.proto"
    VERBATIM)
  add_library(${target} STATIC ${outputs})
  # The code is not ours to warn about or lint, and -O2 gains little on it.
  target_include_directories(${target} SYSTEM PUBLIC ${root})
  target_compile_options(${target} PRIVATE -w -O1)
  # Each .pb.cc defines the same private names.
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${target} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endfunction()

lockstep_proto_library(protos lockstep/v1)
lockstep_proto_library(worker_protos lockstep/worker/v1)

add_subdirectory(rpc)
add_subdirectory(codec)
