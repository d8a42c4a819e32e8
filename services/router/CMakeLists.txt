add_subdirectory(replicas)

lockstep_library(router
  PUBLIC lockstep_core lockstep_front lockstep_replicas
  PRIVATE lockstep_text lockstep_rpc lockstep_codec)
