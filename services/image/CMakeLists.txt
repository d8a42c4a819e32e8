lockstep_library(image
  PUBLIC lockstep_core absl::function_ref
  PRIVATE PkgConfig::libjpeg PkgConfig::libpng)
