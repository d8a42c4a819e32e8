# This process's signals, and the workers that it runs as children.
lockstep_library(process
  PUBLIC lockstep_core lockstep_telemetry)
