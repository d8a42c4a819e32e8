lockstep_test(network SOURCES *_test.cc ../collectives_suite.cc
  LIBRARIES lockstep_network_collectives lockstep_ops)
