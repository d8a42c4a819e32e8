add_subdirectory(jinja)

lockstep_library(text
  PUBLIC lockstep_core lockstep_telemetry lockstep_tokenizer absl::flat_hash_map
         absl::function_ref
  PRIVATE lockstep_image lockstep_jinja)
