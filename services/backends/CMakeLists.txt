lockstep_library(backend_objects REGISTERS
  PUBLIC lockstep_core lockstep_worker
  PRIVATE lockstep_text lockstep_hub lockstep_rpc lockstep_codec
          PkgConfig::utf8proc)

# A program that linked the objects directly would get each of them twice.
add_library(lockstep_backends INTERFACE)
target_link_libraries(lockstep_backends INTERFACE lockstep_backend_objects)
