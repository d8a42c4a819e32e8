#ifndef LOCKSTEP_SERVICES_CLI_ACCESS_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_ACCESS_FLAGS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/command_line.h"
#include "services/front/front_options.h"

// Keys come from a file that a flag names, or else from the environment, and
// never from the command line, which other users can read.
namespace lockstep {

// Those of a server.
std::span<const FlagUse> AccessFlags();

// The small file that the flag with the dashed name `flag` was given.
absl::StatusOr<std::string> ReadFileOfFlag(std::string_view flag);

struct KeySource {
  std::string_view flag;
  const char* variable;  // Read if the flag is not given.
};

// None if neither source is there.
absl::StatusOr<std::vector<std::string>> ReadKeys(const KeySource& source);

struct Credentials {
  std::vector<std::string> api_keys;
  std::vector<std::string> admin_keys;
  TlsIdentity tls;
};

// It removes the keys from the environment, so that no child inherits them.
// Call it before any thread starts.
absl::StatusOr<Credentials> TakeServerCredentials();

// The key that a client sends, or empty. Of several it is the first.
absl::StatusOr<std::string> ClientKeyFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_ACCESS_FLAGS_H_
