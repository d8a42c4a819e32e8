# A library of its own, so that Boost is compiled once and seen by no route.
lockstep_library(http
  PUBLIC lockstep_core lockstep_front
  PRIVATE lockstep_rpc lockstep_text Boost::headers OpenSSL::SSL)
