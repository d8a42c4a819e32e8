# The detokenizer is compiled in, so that these tests need no other text code.
lockstep_test_tool(tokenizer_tool
  SOURCES tokenizer_tool.cc ${PROJECT_SOURCE_DIR}/services/text/detokenizer.cc
  LIBRARIES lockstep_tokenizer)
