#include "services/cli/config_file.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace lockstep {
namespace {

constexpr size_t kMaxConfigBytes = size_t{256} << 10;
// Aliases can repeat a long value, so the file's size alone is no bound.
constexpr size_t kMaxListEntries = 1024;
constexpr size_t kMaxValueBytes = 4096;
constexpr size_t kMaxKeyBytes = 64;

size_t EditDistance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replace, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// The file cannot name another file to read.
std::set<std::string> KeysOf(const Command& command) {
  std::set<std::string> keys;
  for (const FlagUse& use : AllFlags(command)) keys.emplace(use.name);
  keys.erase("config");
  return keys;
}

struct IgnoredEvents final : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark /*at*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark /*at*/, Anchor /*anchor*/) override {}
  void OnAlias(Mark /*at*/, Anchor /*anchor*/) override {}
  void OnScalar(Mark /*at*/, Text /*tag*/, Anchor /*anchor*/,
                Text /*value*/) override {}
  void OnSequenceStart(Mark /*at*/, Text /*tag*/, Anchor /*anchor*/,
                       Style /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark /*at*/, Text /*tag*/, Anchor /*anchor*/,
                  Style /*style*/) override {}
  void OnMapEnd() override {}
};

// YAML::Load() would drop a second document without a word.
absl::Status CheckOneDocument(const std::filesystem::path& path,
                              const std::string& text) {
  std::istringstream input(text);
  YAML::Parser parser(input);
  IgnoredEvents handler;
  if (parser.HandleNextDocument(handler) &&
      parser.HandleNextDocument(handler)) {
    return Invalid("%s holds more than one YAML document", path.native());
  }
  return absl::OkStatus();
}

class ConfigReader {
 public:
  ConfigReader(std::string file, std::span<const Command> commands)
      : file_(std::move(file)) {
    for (const Command& command : commands) {
      if (!command.configurable) continue;
      sections_.emplace(command.name, KeysOf(command));
      top_keys_.merge(KeysOf(command));
      top_keys_.emplace(command.name);
    }
  }

  absl::StatusOr<Settings> Read(const YAML::Node& root,
                                const Command& command) const {
    ASSIGN_OR_RETURN(const Entries top, ReadMap(root, top_keys_));
    Entries chosen;
    for (const auto& [name, keys] : sections_) {
      const auto section = top.find(name);
      if (section == top.end()) continue;
      ASSIGN_OR_RETURN(Entries entries, ReadMap(section->second.value, keys));
      if (name == command.name) chosen.swap(entries);
    }
    chosen.insert(top.begin(), top.end());  // It keeps those of the section.

    Settings settings;
    for (const FlagUse& use : AllFlags(command)) {
      const auto entry = chosen.find(std::string(use.name));
      if (entry == chosen.end()) continue;
      Setting& setting = settings[entry->first];
      setting.origin = entry->second.origin;
      ASSIGN_OR_RETURN(setting.values, ReadValues(entry->second, use));
    }
    return settings;
  }

 private:
  struct Entry {
    std::string origin;
    YAML::Node value;
  };
  using Entries = std::map<std::string, Entry>;

  std::string Place(const YAML::Node& node) const {
    return absl::StrCat(file_, ", line ", node.Mark().line + 1);
  }

  absl::Status UnknownKey(const YAML::Node& key, const std::string& name,
                          const std::set<std::string>& keys) const {
    if (top_keys_.contains(name)) {
      return Invalid(R"(%s: this section's command has no "%s")", Place(key),
                     key.Scalar());
    }
    const std::string& nearest = *std::ranges::min_element(
        keys, {}, [&](const auto& valid) { return EditDistance(name, valid); });
    return Invalid(R"(%s: unknown key "%s"; the nearest is "%s")", Place(key),
                   key.Scalar().substr(0, kMaxKeyBytes),
                   absl::StrReplaceAll(nearest, {{"-", "_"}}));
  }

  absl::StatusOr<Entries> ReadMap(const YAML::Node& map,
                                  const std::set<std::string>& keys) const {
    Entries entries;
    if (map.IsNull()) return entries;
    if (!map.IsMap()) {
      return Invalid("%s: expected lines of `key: value`", Place(map));
    }
    for (const auto& pair : map) {
      const YAML::Node& key = pair.first;
      const std::string name = absl::StrReplaceAll(
          key.Scalar().substr(0, kMaxKeyBytes), {{"_", "-"}});
      if (!keys.contains(name)) return UnknownKey(key, name, keys);
      const std::string origin = absl::StrCat(Place(key), ": ", key.Scalar());
      if (!entries.emplace(name, Entry{origin, pair.second}).second) {
        return Invalid("%s is given twice", origin);
      }
    }
    return entries;
  }

  static absl::StatusOr<std::string> ReadScalar(const std::string& origin,
                                                const YAML::Node& node,
                                                const FlagUse& use) {
    if (!node.IsScalar()) {
      return Invalid("%s needs one value, %s", origin,
                     use.value.empty() ? "true or false" : use.value);
    }
    if (node.Scalar().size() > kMaxValueBytes) {
      return Invalid("%s is longer than %d bytes", origin, kMaxValueBytes);
    }
    bool on = false;
    if (use.value.empty() && YAML::convert<bool>::decode(node, on)) {
      return on ? "true" : "false";
    }
    return node.Scalar();
  }

  static absl::StatusOr<std::vector<std::string>> ReadValues(
      const Entry& entry, const FlagUse& use) {
    const bool joins = use.value.ends_with(",...");
    std::vector<std::string> values;
    if (!entry.value.IsSequence() ||
        (entry.value.size() != 1 && !joins && !use.repeatable)) {
      ASSIGN_OR_RETURN(values.emplace_back(),
                       ReadScalar(entry.origin, entry.value, use));
      return values;
    }
    if (entry.value.size() > kMaxListEntries) {
      return Invalid("%s lists more than %d", entry.origin, kMaxListEntries);
    }
    for (const YAML::Node& node : entry.value) {
      ASSIGN_OR_RETURN(values.emplace_back(),
                       ReadScalar(entry.origin, node, use));
    }
    if (joins && !values.empty()) values = {absl::StrJoin(values, ",")};
    return values;
  }

  const std::string file_;
  std::map<std::string, std::set<std::string>> sections_;  // To their keys.
  std::set<std::string> top_keys_;
};

}  // namespace

absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& path,
                                        std::span<const Command> commands,
                                        const Command& command) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxConfigBytes));
  try {
    RETURN_IF_ERROR(CheckOneDocument(path, text));
    return ConfigReader(path.native(), commands)
        .Read(YAML::Load(text), command);
  } catch (const YAML::Exception& error) {
    return Invalid("%s, line %d: this is not YAML (%s)", path.native(),
                   error.mark.line + 1, error.msg);
  }
}

}  // namespace lockstep
