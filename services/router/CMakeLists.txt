lockstep_library(router
  PUBLIC lockstep_core lockstep_front lockstep_worker_rpc
  PRIVATE lockstep_text lockstep_rpc lockstep_codec)
