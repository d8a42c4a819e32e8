add_subdirectory(tokenizer)
add_subdirectory(hub)

# A family is found by its file's name, so adding one edits nothing here.
lockstep_library(models REGISTERS
  SOURCES *.cc checkpoint/*.cc layers/*.cc */*_for_causal_lm.cc
  PUBLIC lockstep_ops)
