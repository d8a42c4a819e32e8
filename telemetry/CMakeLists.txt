lockstep_library(telemetry
  PUBLIC lockstep_core
  PRIVATE prometheus-cpp::core)
