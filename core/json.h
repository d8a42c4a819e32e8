#ifndef LOCKSTEP_CORE_JSON_H_
#define LOCKSTEP_CORE_JSON_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace lockstep {

// Deeper JSON is refused, so code that walks a value may recurse.
inline constexpr int kMaxJsonDepth = 64;

// Parses JSON in time linear in its length. An error gives the line and column.
absl::StatusOr<nlohmann::json> ParseJson(std::string_view text);

// Reads a file that holds one JSON object. Errors name the file.
absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path);

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_JSON_H_
