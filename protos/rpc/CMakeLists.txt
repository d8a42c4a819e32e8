lockstep_library(rpc
  PUBLIC lockstep_core gRPC::grpc++
  PRIVATE gRPC::grpc++_reflection OpenSSL::SSL)
