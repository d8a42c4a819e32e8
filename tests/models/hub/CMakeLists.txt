lockstep_test_tool(hub_tool SOURCES hub_tool.cc LIBRARIES lockstep_hub)
