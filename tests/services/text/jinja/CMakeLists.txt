lockstep_test_tool(render_chat SOURCES render_chat.cc LIBRARIES lockstep_text)
target_compile_options(render_chat PRIVATE -O0)
