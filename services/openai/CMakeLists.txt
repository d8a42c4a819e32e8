add_subdirectory(http)

lockstep_library(openai
  PUBLIC lockstep_core lockstep_front
  PRIVATE lockstep_http lockstep_text lockstep_tokenizer absl::function_ref)
