lockstep_library(replicas
  PUBLIC lockstep_core lockstep_telemetry lockstep_worker_rpc
  PRIVATE absl::hash)
