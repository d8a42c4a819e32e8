lockstep_library(ops REGISTERS
  SOURCES *.cc base/*.cc native/cpu/*.cc collectives/*.cc
  PUBLIC lockstep_core absl::function_ref
  PRIVATE hwy::hwy)
