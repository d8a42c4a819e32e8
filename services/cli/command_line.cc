#include "services/cli/command_line.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/flags/commandlineflag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr size_t kHelpWidth = 80;
constexpr size_t kHelpIndent = 30;

absl::CommandLineFlag& Definition(const FlagUse& use) {
  absl::CommandLineFlag* const flag = absl::FindCommandLineFlag(
      absl::StrReplaceAll(std::string(use.name), {{"-", "_"}}));
  CHECK(flag != nullptr);
  return *flag;
}

// Abseil keeps only a flag's last value, and does not tell one that was set to
// its default from one left alone.
auto& ParsedFlags() {
  static std::map<const absl::CommandLineFlag*, std::vector<std::string>> flags;
  return flags;
}

// A prompt such as "-1 + 2 =" or "- milk" is not a flag.
bool LooksLikeFlag(const std::string& word) {
  return word.starts_with("--") ||
         (word.size() > 1 && word[0] == '-' && absl::ascii_isalpha(word[1]));
}

absl::StatusOr<FlagUse> FindFlag(const Command& command,
                                 const std::string& spelling) {
  const std::string dashed = absl::StrReplaceAll(spelling, {{"_", "-"}});
  for (const FlagUse& use : AllFlags(command)) {
    if (dashed == absl::StrFormat("--%s", use.name)) return use;
  }
  return Invalid("`lockstep %s` has no flag %s", command.name, spelling);
}

// Sets the flag that `words` start with, and drops the words that it took.
absl::Status TakeFlag(const Command& command,
                      std::span<const std::string>& words) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const size_t equals = word.find('=');
  ASSIGN_OR_RETURN(const FlagUse use,
                   FindFlag(command, word.substr(0, equals)));

  std::string value = "true";
  if (equals != std::string::npos) {
    value = word.substr(equals + 1);
  } else if (!use.value.empty()) {
    if (words.empty() || words.front().starts_with("--")) {
      return Invalid("--%s needs a value, %s", use.name, use.value);
    }
    value = words.front();
    words = words.subspan(1);
  }
  return GiveFlag(use, std::move(value), absl::StrFormat("--%s", use.name));
}

// `term`, with `text` wrapped in a column to its right.
std::string HelpEntry(const std::string& term, const std::string& text) {
  std::string entry;
  std::string line = "  " + term;
  if (line.size() + 2 > kHelpIndent) entry = std::exchange(line, "") + "\n";
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (line.size() + 1 + word.size() > kHelpWidth) {
      entry += std::exchange(line, "") + "\n";
    }
    line.resize(std::max(line.size() + 1, kHelpIndent), ' ');
    absl::StrAppend(&line, word);
  }
  return entry + line + "\n";
}

std::string FlagHelp(const FlagUse& use) {
  return HelpEntry(absl::StrFormat("--%s%s%s", use.name,
                                   use.value.empty() ? "" : " ", use.value),
                   FlagDescription(use));
}

}  // namespace

std::vector<FlagUse> AllFlags(const Command& command) {
  std::vector<FlagUse> flags;
  for (const FlagGroup& group : command.groups) {
    flags.insert(flags.end(), group.flags.begin(), group.flags.end());
  }
  return flags;
}

std::string FlagDescription(const FlagUse& use) {
  if (!use.help.empty()) return std::string(use.help);
  const absl::CommandLineFlag& flag = Definition(use);
  std::string text = flag.Help();
  if (text.ends_with('.')) text.pop_back();
  if (use.repeatable) text += "; may be repeated";
  // These stand for "not given", and the help says what happens then.
  const std::string fallback = flag.DefaultValue();
  if (!fallback.empty() && fallback != "0" && fallback != "false") {
    absl::StrAppend(&text, " (default: ", fallback, ")");
  }
  return text;
}

absl::Status GiveFlag(const FlagUse& use, std::string value,
                      std::string_view origin) {
  std::string ignored;  // Abseil gives no reason for a bad number.
  if (!Definition(use).ParseFrom(value, &ignored)) {
    return Invalid("%s takes %s, not \"%s\"", origin,
                   use.value.empty() ? "true or false" : use.value, value);
  }
  ParsedFlags()[&Definition(use)].push_back(std::move(value));
  return absl::OkStatus();
}

absl::Status CheckRequiredFlags(const Command& command) {
  for (const FlagUse& use : AllFlags(command)) {
    if (use.required && Definition(use).CurrentValue().empty()) {
      return Invalid("`lockstep %s` needs --%s %s", command.name, use.name,
                     use.value);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Invocation> ParseCommandLine(
    const Command& command, std::span<const std::string> words) {
  Invocation invocation;
  while (!words.empty() && words.front() != "--") {
    if (words.front() == "--help" || words.front() == "-h") {
      return Invocation{.wants_help = true};
    }
    if (LooksLikeFlag(words.front())) {
      RETURN_IF_ERROR(TakeFlag(command, words));
    } else {
      invocation.arguments.push_back(words.front());
      words = words.subspan(1);
    }
  }
  if (!words.empty()) {
    invocation.arguments.insert(invocation.arguments.end(), words.begin() + 1,
                                words.end());
  }
  if (command.arguments.empty() && !invocation.arguments.empty()) {
    return Invalid("`lockstep %s` takes only flags, not \"%s\"", command.name,
                   invocation.arguments.front());
  }
  return invocation;
}

std::vector<std::string> GivenFlags(std::span<const FlagUse> flags) {
  std::vector<std::string> words;
  for (const FlagUse& use : flags) {
    if (!IsGiven(use.name)) continue;
    words.push_back(
        absl::StrFormat("--%s=%s", use.name, Definition(use).CurrentValue()));
  }
  return words;
}

std::vector<std::string> GivenValues(std::string_view name) {
  const auto found = ParsedFlags().find(&Definition({name}));
  if (found == ParsedFlags().end()) return {};
  return found->second;
}

bool IsGiven(std::string_view name) { return !GivenValues(name).empty(); }

std::string ProgramHelp(std::span<const Command> commands) {
  std::string help =
      "Lockstep serves large language models from tensor-parallel workers.\n\n"
      "Usage: lockstep COMMAND [FLAGS]\n\nCommands:\n";
  for (const Command& command : commands) {
    absl::StrAppendFormat(&help, "  %-12s%s\n", command.name, command.summary);
  }
  return help +
         "\n`lockstep COMMAND --help` lists a command's flags, and\n"
         "`lockstep --version` prints the version, the commit and the "
         "features.\n";
}

std::string CommandHelp(const Command& command) {
  std::string help = absl::StrFormat("%s.\n\nUsage: lockstep %s",
                                     command.summary, command.name);
  for (const FlagUse& use : AllFlags(command)) {
    if (use.required) {
      absl::StrAppendFormat(&help, " --%s %s", use.name, use.value);
    }
  }
  absl::StrAppendFormat(
      &help, "%s%s%s\n", command.groups.empty() ? "" : " [FLAGS]",
      command.arguments.empty() ? "" : " ", command.arguments);
  for (const FlagGroup& group : command.groups) {
    absl::StrAppendFormat(&help, "\n%s:\n", group.title);
    for (const FlagUse& use : group.flags) help += FlagHelp(use);
  }
  return help;
}

std::string ShellQuote(std::string_view word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("%+,-./:@_").find(c) != std::string_view::npos;
  };
  std::string text(word);
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

}  // namespace lockstep
