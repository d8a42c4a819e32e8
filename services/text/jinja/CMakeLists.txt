lockstep_library(jinja
  PUBLIC lockstep_core
  PRIVATE PkgConfig::utf8proc)
