#ifndef LOCKSTEP_MODELS_CONFIG_READER_H_
#define LOCKSTEP_MODELS_CONFIG_READER_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace lockstep {

// Reads typed fields of a config.json, or of an object inside it. A field that
// is null or an empty object counts as absent. An absent field gives the
// fallback, and is an error if there is none. Errors name the field.
class ConfigReader {
 public:
  // No size in a model may be larger, so products of two cannot overflow.
  static constexpr int kMaxSize = 1 << 24;

  // Fields are looked for under `text_config` first, then at the top.
  static absl::StatusOr<ConfigReader> Load(const std::filesystem::path& file);

  // A reader that looks at the top first.
  ConfigReader Outermost() const;

  // A reader in which `key` has `value`, whatever the file says.
  ConfigReader With(const std::string& key, bool value) const;

  // A reader that takes a field from `defaults`, a JSON object, if the file
  // does not name it. As in transformers, a null does name it.
  ConfigReader WithDefaults(std::string_view defaults) const;

  bool Has(const std::string& key) const { return Find(key) != nullptr; }

  // From 1 to kMaxSize.
  absl::StatusOr<int> Size(const std::string& key,
                           std::optional<int> fallback = {}) const;
  // Well within what an f32 holds.
  absl::StatusOr<double> Positive(const std::string& key,
                                  std::optional<double> fallback = {}) const;
  absl::StatusOr<bool> Bool(const std::string& key, bool fallback) const;
  absl::StatusOr<std::string> String(
      const std::string& key, std::optional<std::string> fallback = {}) const;
  // A list, or one value that stands for a list of one. Empty if absent.
  absl::StatusOr<std::vector<int>> Integers(const std::string& key) const;
  absl::StatusOr<std::vector<double>> Numbers(const std::string& key) const;
  absl::StatusOr<std::vector<std::string>> Strings(
      const std::string& key) const;
  // Has no fields if absent.
  absl::StatusOr<ConfigReader> Object(const std::string& key) const;

  // The field's name as errors give it, such as "rope_scaling.factor".
  std::string Path(const std::string& key) const { return prefix_ + key; }

  // The outermost object, in a spelling that ignores key order and white space.
  std::string Canonical() const;

 private:
  std::shared_ptr<const nlohmann::json> Find(const std::string& key) const;

  template <typename T, typename Accepts>
  absl::StatusOr<T> Scalar(const std::string& key, std::optional<T> fallback,
                           const char* expected, Accepts accepts) const;
  template <typename T, typename Accepts>
  absl::StatusOr<std::vector<T>> List(const std::string& key,
                                      const char* expected,
                                      Accepts accepts) const;

  // The objects to look in, in order. Each keeps its whole document alive.
  std::vector<std::shared_ptr<const nlohmann::json>> scopes_;
  std::string prefix_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CONFIG_READER_H_
