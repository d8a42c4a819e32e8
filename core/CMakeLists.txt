lockstep_library(core
  PUBLIC absl::status absl::statusor absl::strings absl::str_format
         nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE OpenSSL::Crypto spdlog::spdlog)
