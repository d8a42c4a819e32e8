#include "models/config_reader.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include "core/json.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

// 64.0 is as good as 64.
bool IsIntegerIn(const json& value, double least, double most) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::floor(number) && least <= number && number <= most;
}

absl::Status WrongType(const std::string& path, const char* expected,
                       const json& value) {
  return Invalid("`%s` must be %s, not %.60s", path, expected,
                 value.dump(-1, ' ', /*ensure_ascii=*/true));
}

}  // namespace

absl::StatusOr<ConfigReader> ConfigReader::Load(
    const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(json parsed, ReadJsonObject(file));
  ConfigReader reader;
  reader.scopes_ = {std::make_shared<const json>(std::move(parsed))};
  if (auto text = reader.Find("text_config")) {
    reader.scopes_.insert(reader.scopes_.begin(), std::move(text));
  }
  return reader;
}

ConfigReader ConfigReader::Outermost() const {
  ConfigReader reversed = *this;
  std::ranges::reverse(reversed.scopes_);
  return reversed;
}

ConfigReader ConfigReader::With(const std::string& key, bool value) const {
  ConfigReader changed = *this;
  changed.scopes_.insert(changed.scopes_.begin(),
                         std::make_shared<const json>(json{{key, value}}));
  return changed;
}

ConfigReader ConfigReader::WithDefaults(std::string_view defaults) const {
  json unnamed = json::parse(defaults);
  for (const auto& scope : scopes_) {
    if (!scope->is_object()) continue;
    for (const auto& field : scope->items()) unnamed.erase(field.key());
  }
  ConfigReader completed = *this;
  completed.scopes_.push_back(std::make_shared<const json>(std::move(unnamed)));
  return completed;
}

std::shared_ptr<const json> ConfigReader::Find(const std::string& key) const {
  for (const auto& scope : scopes_) {
    const auto found = scope->find(key);
    if (found == scope->end() || found->is_null()) continue;
    if (!found->is_object() || !found->empty()) return {scope, &*found};
  }
  return nullptr;
}

template <typename T, typename Accepts>
absl::StatusOr<T> ConfigReader::Scalar(const std::string& key,
                                       std::optional<T> fallback,
                                       const char* expected,
                                       Accepts accepts) const {
  const auto value = Find(key);
  if (value == nullptr) {
    if (fallback.has_value()) return *std::move(fallback);
    return Invalid("`%s` is missing; it must be %s", Path(key), expected);
  }
  if (!accepts(*value)) return WrongType(Path(key), expected, *value);
  return value->get<T>();
}

template <typename T, typename Accepts>
absl::StatusOr<std::vector<T>> ConfigReader::List(const std::string& key,
                                                  const char* expected,
                                                  Accepts accepts) const {
  std::vector<T> items;
  const auto value = Find(key);
  if (value == nullptr) return items;
  // Iterating over a scalar visits that scalar.
  for (const json& item : *value) {
    if (!accepts(item)) return WrongType(Path(key), expected, *value);
    items.push_back(item.get<T>());
  }
  return items;
}

absl::StatusOr<int> ConfigReader::Size(const std::string& key,
                                       std::optional<int> fallback) const {
  return Scalar(key, fallback, "an integer from 1 to 16777216",
                [](const json& v) { return IsIntegerIn(v, 1, kMaxSize); });
}

absl::StatusOr<double> ConfigReader::Positive(
    const std::string& key, std::optional<double> fallback) const {
  return Scalar(key, fallback, "a positive number from 1e-30 to 1e30",
                [](const json& v) {
                  return v.is_number() && 1e-30 <= v.get<double>() &&
                         v.get<double>() <= 1e30;
                });
}

absl::StatusOr<bool> ConfigReader::Bool(const std::string& key,
                                        bool fallback) const {
  return Scalar<bool>(key, fallback, "true or false",
                      [](const json& v) { return v.is_boolean(); });
}

absl::StatusOr<std::string> ConfigReader::String(
    const std::string& key, std::optional<std::string> fallback) const {
  return Scalar(key, std::move(fallback), "a string",
                [](const json& v) { return v.is_string(); });
}

absl::StatusOr<std::vector<int>> ConfigReader::Integers(
    const std::string& key) const {
  return List<int>(key, "an integer or a list of them", [](const json& v) {
    return IsIntegerIn(v, INT_MIN, INT_MAX);
  });
}

absl::StatusOr<std::vector<double>> ConfigReader::Numbers(
    const std::string& key) const {
  return List<double>(key, "a list of numbers",
                      [](const json& v) { return v.is_number(); });
}

absl::StatusOr<std::vector<std::string>> ConfigReader::Strings(
    const std::string& key) const {
  return List<std::string>(key, "a list of strings",
                           [](const json& v) { return v.is_string(); });
}

absl::StatusOr<ConfigReader> ConfigReader::Object(
    const std::string& key) const {
  ConfigReader inner;
  inner.prefix_ = Path(key) + ".";
  if (const auto value = Find(key)) {
    if (!value->is_object()) return WrongType(Path(key), "an object", *value);
    inner.scopes_ = {value};
  }
  return inner;
}

std::string ConfigReader::Canonical() const { return scopes_.back()->dump(); }

}  // namespace lockstep
