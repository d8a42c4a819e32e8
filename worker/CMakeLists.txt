lockstep_library(worker
  PUBLIC lockstep_ops lockstep_telemetry absl::flat_hash_map
  PRIVATE lockstep_models OpenSSL::Crypto ${CMAKE_DL_LIBS})

add_subdirectory(rpc)
