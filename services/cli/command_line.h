#ifndef LOCKSTEP_SERVICES_CLI_COMMAND_LINE_H_
#define LOCKSTEP_SERVICES_CLI_COMMAND_LINE_H_

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// Subcommands over Abseil's flags, which hold the values, types, defaults and
// help. Abseil's own parser knows neither subcommands nor dashed names.
namespace lockstep {

// How a command takes a flag that some ABSL_FLAG defines.
struct FlagUse {
  std::string_view name;   // With dashes, such as "max-tokens".
  std::string_view value;  // As help shows it. Empty for a switch.
  bool required = false;
  bool repeatable = false;  // Otherwise the last value counts.
  // In place of the flag's own help and default, where a command differs.
  std::string_view help;
};

struct FlagGroup {
  std::string_view title;
  std::vector<FlagUse> flags;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view arguments;  // As help shows them. Empty if it takes none.
  std::vector<FlagGroup> groups;
  std::function<absl::Status(std::span<const std::string> arguments)> run;
  // Whether the environment and --config may give its flags.
  bool configurable = false;
};

struct Invocation {
  bool wants_help = false;
  std::vector<std::string> arguments;  // The words that are not flags.
};

// Sets flags from the words after the command's name: --name VALUE,
// --name=VALUE or --switch. All words after "--" are arguments.
absl::StatusOr<Invocation> ParseCommandLine(const Command& command,
                                            std::span<const std::string> words);

std::vector<FlagUse> AllFlags(const Command& command);

// Sets a flag as the command line would. An error starts with `origin`.
absl::Status GiveFlag(const FlagUse& use, std::string value,
                      std::string_view origin);
absl::Status CheckRequiredFlags(const Command& command);

// "--name=VALUE" for each of `flags` that was given, even at its default.
std::vector<std::string> GivenFlags(std::span<const FlagUse> flags);

// The values that were given to the flag with the dashed `name`, in order.
std::vector<std::string> GivenValues(std::string_view name);
bool IsGiven(std::string_view name);

std::string FlagDescription(const FlagUse& use);
std::string ProgramHelp(std::span<const Command> commands);
std::string CommandHelp(const Command& command);

// `word` as a POSIX shell needs it typed.
std::string ShellQuote(std::string_view word);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_COMMAND_LINE_H_
