lockstep_test_tool(machine_limits
  SOURCES machine_limits.cc LIBRARIES hwy::hwy Threads::Threads)

lockstep_test_tool(engine_bench
  SOURCES engine_bench.cc LIBRARIES lockstep_worker absl::flags absl::flags_parse)

lockstep_test_tool(all_logits
  SOURCES all_logits.cc LIBRARIES lockstep_worker absl::flags absl::flags_parse)

add_custom_target(lockstep_bench_tools DEPENDS all_logits machine_limits engine_bench)
