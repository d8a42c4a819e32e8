lockstep_library(telemetry
  PUBLIC lockstep_core
  PRIVATE prometheus-cpp::core)
target_compile_definitions(lockstep_telemetry PRIVATE
  LOCKSTEP_VERSION="${PROJECT_VERSION}")
