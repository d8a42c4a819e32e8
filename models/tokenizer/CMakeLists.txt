lockstep_library(tokenizer
  PUBLIC lockstep_core
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc absl::flat_hash_map
          absl::function_ref)
