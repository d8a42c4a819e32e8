# Every library comes from the distribution; scripts/setup installs them.

find_package(absl QUIET)
if(NOT absl_FOUND)
  message(FATAL_ERROR "Abseil was not found. `scripts/setup build` installs it and the "
    "other libraries. The Python client needs none: set LOCKSTEP_CLIENT_ONLY=1 for pip.")
endif()
find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(hwy REQUIRED)

# Vector code is built for AVX-512, AVX2, NEON and a portable fallback. It keeps
# vectors in structs and arrays, which rules out SVE.
target_compile_definitions(hwy::hwy INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(LOCKSTEP_ENGINE)
  find_package(Protobuf REQUIRED)
  find_package(gRPC REQUIRED)
  find_package(Gloo REQUIRED)
  find_package(prometheus-cpp REQUIRED)
  find_package(yaml-cpp REQUIRED)
  find_package(CURL REQUIRED)
  find_package(Boost 1.81 REQUIRED CONFIG)

  find_package(PkgConfig REQUIRED)
  pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
  pkg_check_modules(libjpeg REQUIRED IMPORTED_TARGET libjpeg)
  pkg_check_modules(libpng REQUIRED IMPORTED_TARGET libpng)
endif()

if(LOCKSTEP_BUILD_TESTS)
  find_package(GTest REQUIRED)
endif()
