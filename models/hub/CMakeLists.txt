lockstep_library(hub
  PUBLIC lockstep_core
  PRIVATE CURL::libcurl OpenSSL::Crypto absl::function_ref)
