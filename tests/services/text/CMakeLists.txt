lockstep_test(text LIBRARIES lockstep_text)
