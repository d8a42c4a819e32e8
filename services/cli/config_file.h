#ifndef LOCKSTEP_SERVICES_CLI_CONFIG_FILE_H_
#define LOCKSTEP_SERVICES_CLI_CONFIG_FILE_H_

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/command_line.h"

namespace lockstep {

// What a file says of one flag.
struct Setting {
  std::string origin;  // The file, the line and the key, for errors.
  std::vector<std::string> values;
};

// By the flag's dashed name.
using Settings = std::map<std::string, Setting>;

// Reads what a YAML file holds for `command`. Its keys are the flags of those
// `commands` that are configurable, at the top or in a section that is named
// after one. All keys are checked, whichever command they are for.
absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& path,
                                        std::span<const Command> commands,
                                        const Command& command);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CONFIG_FILE_H_
