lockstep_test(worker LIBRARIES lockstep_worker)
