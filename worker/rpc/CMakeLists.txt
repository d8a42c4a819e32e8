lockstep_library(worker_rpc
  PUBLIC lockstep_worker lockstep_rpc
  PRIVATE lockstep_worker_protos)
