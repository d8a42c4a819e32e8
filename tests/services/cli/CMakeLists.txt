lockstep_test(cli)
