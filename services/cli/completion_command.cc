#include "services/cli/completion_command.h"

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// What may be typed for a value that help shows as, say, "DIR|HUB_ID" or
// "on|off": capitals stand for something, and small letters for themselves.
struct Offer {
  explicit Offer(std::string_view shown) {
    std::vector<std::string> literals;
    for (const absl::string_view part :
         absl::StrSplit(std::string(shown), '|', absl::SkipEmpty())) {
      files |= absl::StrContains(part, "FILE");
      folders |= absl::StrContains(part, "DIR");
      if (std::ranges::none_of(part, absl::ascii_isupper)) {
        literals.emplace_back(part);
      }
    }
    words = absl::StrJoin(literals, " ");
  }

  std::string ForBash() const {
    if (files) return "-f";
    return folders ? "-d" : "-W " + ShellQuote(words);
  }
  std::string ForZsh() const {
    if (files) return "_files";
    if (folders) return "_files -/";
    return words.empty() ? " " : "(" + words + ")";
  }
  std::string ForFish() const {
    if (files) return "-F";
    if (folders) return "-f -a '(__fish_complete_directories)'";
    return words.empty() ? "-f" : "-f -a " + ShellQuote(words);
  }

  std::string words;
  bool files = false;
  bool folders = false;
};

std::string BashScript(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    absl::StrAppendFormat(&names, "%s ", command.name);
    std::string flags;
    for (const FlagUse& use : AllFlags(command)) {
      absl::StrAppendFormat(&flags, "--%s ", use.name);
      if (use.value.empty()) continue;
      absl::StrAppendFormat(&cases, "    '%s --%s '*) offer=(%s) ;;\n",
                            command.name, use.name, Offer(use.value).ForBash());
    }
    const std::string all_flags = "-W " + ShellQuote(flags + "--help");
    absl::StrAppendFormat(
        &cases, "    '%s '*' -'*) offer=(%s) ;;\n    '%s '*) offer=(%s) ;;\n",
        command.name, all_flags, command.name,
        command.arguments.empty() ? all_flags
                                  : Offer(command.arguments).ForBash());
  }
  return absl::StrFormat(R"(_lockstep() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} offer=(-W '')
  # Bash cuts --flag=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
  case "${COMP_WORDS[1]} $before $word" in
%s  esac
  if ((COMP_CWORD == 1)); then offer=(-W '%s--help --version'); fi
  if [[ ${offer[0]} != -W ]]; then compopt -o filenames 2>/dev/null; fi
  mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$word")
}
complete -F _lockstep lockstep
)",
                         cases, names);
}

std::string ZshScript(std::span<const Command> commands) {
  const auto escaped = [](std::string_view text) {
    return absl::StrReplaceAll(std::string(text),
                               {{"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
  };
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += "\n    " + ShellQuote(absl::StrFormat("%s:%s", command.name,
                                                   command.summary));
    absl::StrAppendFormat(&cases, "  %s) _arguments --help", command.name);
    for (const FlagUse& use : AllFlags(command)) {
      std::string spec = absl::StrFormat(
          "%s--%s%s[%s]", use.repeatable ? "*" : "", use.name,
          use.value.empty() ? "" : "=", escaped(FlagDescription(use)));
      if (!use.value.empty()) {
        spec += ":" + escaped(use.value) + ":" + Offer(use.value).ForZsh();
      }
      cases += " \\\n    " + ShellQuote(spec);
    }
    if (!command.arguments.empty()) {
      cases +=
          " " + ShellQuote("*:argument:" + Offer(command.arguments).ForZsh());
    }
    cases += " ;;\n";
  }
  return absl::StrFormat(R"(#compdef lockstep
_lockstep() {
  local -a subcommands=(%s)
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
%s  esac
}
# It is either loaded from $fpath, or sourced.
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _lockstep; else compdef _lockstep lockstep; fi
)",
                         names, cases);
}

std::string FishScript(std::span<const Command> commands) {
  std::string script = "complete -c lockstep -f\n";
  for (const Command& command : commands) {
    absl::StrAppendFormat(
        &script, "complete -c lockstep -n __fish_use_subcommand -a %s -d %s\n",
        command.name, ShellQuote(command.summary));
    const std::string start = absl::StrFormat(
        "complete -c lockstep -n '__fish_seen_subcommand_from %s'",
        command.name);
    absl::StrAppendFormat(&script, "%s -l help\n%s %s\n", start, start,
                          Offer(command.arguments).ForFish());
    for (const FlagUse& use : AllFlags(command)) {
      absl::StrAppendFormat(
          &script, "%s -l %s -d %s%s\n", start, use.name,
          ShellQuote(FlagDescription(use)),
          use.value.empty() ? "" : " -r " + Offer(use.value).ForFish());
    }
  }
  return script;
}

}  // namespace

absl::Status RunCompletion(std::span<const Command> commands,
                           std::span<const std::string> arguments) {
  const std::string shell = absl::StrJoin(arguments, " ");
  if (shell == "bash") {
    std::cout << BashScript(commands);
  } else if (shell == "zsh") {
    std::cout << ZshScript(commands);
  } else if (shell == "fish") {
    std::cout << FishScript(commands);
  } else {
    return Invalid("name one shell of bash, zsh and fish, not \"%s\"", shell);
  }
  return absl::OkStatus();
}

}  // namespace lockstep
