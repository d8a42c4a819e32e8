lockstep_library(front
  PUBLIC lockstep_core lockstep_text
  PRIVATE OpenSSL::Crypto)
