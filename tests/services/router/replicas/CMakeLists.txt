lockstep_test(replicas LIBRARIES lockstep_replicas prometheus-cpp::core)
