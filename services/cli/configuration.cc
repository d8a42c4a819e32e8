#include "services/cli/configuration.h"

#include <cstdlib>
#include <string>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/status_macros.h"
#include "services/cli/config_file.h"

ABSL_FLAG(std::string, config, "",
          "A YAML file whose keys are these flags; a flag or a variable "
          "LOCKSTEP_<FLAG> overrides it");

namespace lockstep {
namespace {

std::string VariableOf(const FlagUse& use) {
  return "LOCKSTEP_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                           std::string(use.name), {{"-", "_"}}));
}

absl::Status ApplyVariables(const Command& command) {
  for (const FlagUse& use : AllFlags(command)) {
    const std::string variable = VariableOf(use);
    const char* const value = std::getenv(variable.c_str());
    if (value == nullptr || *value == '\0' || IsGiven(use.name)) continue;
    RETURN_IF_ERROR(GiveFlag(use, value, variable));
  }
  return absl::OkStatus();
}

void RemoveVariables(std::span<const Command> commands) {
  for (const Command& command : commands) {
    if (!command.configurable) continue;
    for (const FlagUse& use : AllFlags(command)) {
      unsetenv(VariableOf(use).c_str());
    }
  }
}

}  // namespace

absl::Status ApplyConfiguration(std::span<const Command> commands,
                                const Command& command) {
  if (!command.configurable) return absl::OkStatus();
  RETURN_IF_ERROR(ApplyVariables(command));
  RemoveVariables(commands);
  if (!IsGiven("config")) return absl::OkStatus();

  ASSIGN_OR_RETURN(
      const Settings settings,
      ReadConfigFile(absl::GetFlag(FLAGS_config), commands, command));
  for (const FlagUse& use : AllFlags(command)) {
    const auto setting = settings.find(std::string(use.name));
    if (setting == settings.end() || IsGiven(use.name)) continue;
    for (const std::string& value : setting->second.values) {
      RETURN_IF_ERROR(GiveFlag(use, value, setting->second.origin));
    }
  }
  return absl::OkStatus();
}

}  // namespace lockstep
