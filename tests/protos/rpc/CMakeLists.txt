lockstep_test(endpoint LIBRARIES lockstep_rpc)
