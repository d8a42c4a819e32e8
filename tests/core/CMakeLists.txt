lockstep_test(core LIBRARIES lockstep_core)
