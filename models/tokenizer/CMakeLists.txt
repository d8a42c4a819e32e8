lockstep_library(tokenizer
  PUBLIC lockstep_core
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc absl::flat_hash_map
          absl::flat_hash_set absl::function_ref protobuf::libprotobuf)
