lockstep_library(load
  PUBLIC lockstep_core
  PRIVATE CURL::libcurl)
