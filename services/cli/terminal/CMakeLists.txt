# What the commands read from a user, and print for one.
lockstep_library(terminal
  PUBLIC lockstep_core
  PRIVATE PkgConfig::utf8proc)
