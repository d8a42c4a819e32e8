lockstep_library(backends REGISTERS
  PUBLIC lockstep_core lockstep_worker
  PRIVATE lockstep_text lockstep_hub lockstep_rpc lockstep_codec)
