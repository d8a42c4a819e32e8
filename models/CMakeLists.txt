add_subdirectory(tokenizer)
add_subdirectory(hub)

# A family is found by its file's name, so adding one edits nothing here.
lockstep_glob(family_sources */*_for_causal_lm.cc)
list(TRANSFORM family_sources REPLACE "^(.*/)?([^/]+)/[^/]+$" "\\2/*.cc")
list(REMOVE_DUPLICATES family_sources)
lockstep_library(models REGISTERS
  SOURCES *.cc checkpoint/*.cc layers/*.cc ${family_sources}
  PUBLIC lockstep_ops)
