lockstep_test(router LIBRARIES lockstep_router)
