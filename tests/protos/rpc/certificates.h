#ifndef LOCKSTEP_TESTS_PROTOS_RPC_CERTIFICATES_H_
#define LOCKSTEP_TESTS_PROTOS_RPC_CERTIFICATES_H_

#include <cstdlib>
#include <string>

#include "core/file.h"
#include "core/logging.h"
#include "tests/support/temp_folder.h"

namespace lockstep::testing {

struct PemIdentity {
  std::string certificate;
  std::string key;
};

// A new self-signed certificate for 127.0.0.1, as a user would make one.
inline PemIdentity MakeLoopbackIdentity() {
  const TempFolder folder;
  const std::string command = absl::StrFormat(
      "cd '%s' && openssl req -x509 -newkey ec -pkeyopt "
      "ec_paramgen_curve:P-256 "
      "-nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key "
      "-out certificate 2>log",
      folder.path().string());
  // NOLINTNEXTLINE(bugprone-command-processor): the command is our own.
  CHECK(std::system(command.c_str()) == 0);
  return {.certificate = ReadTextFile(folder.path() / "certificate").value(),
          .key = ReadTextFile(folder.path() / "key").value()};
}

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_PROTOS_RPC_CERTIFICATES_H_
