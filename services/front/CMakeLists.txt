lockstep_library(front
  PUBLIC lockstep_core lockstep_rpc lockstep_text)
