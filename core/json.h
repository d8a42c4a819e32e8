#ifndef LOCKSTEP_CORE_JSON_H_
#define LOCKSTEP_CORE_JSON_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace lockstep {

// Deeper JSON is refused, so code that walks a value may recurse.
inline constexpr int kMaxJsonDepth = 64;

// Counts the brackets of arrays and objects. It parses and allocates nothing.
bool NestsDeeperThan(std::string_view text, int max_depth);

// Likewise the strings, keys included, and the arrays and objects: the values
// that take many times their length in memory.
size_t CountStringsAndContainers(std::string_view text);

// Parses JSON in time linear in its length. An error gives the line and column.
// Python's bare NaN, Infinity and -Infinity are read as strings.
absl::StatusOr<nlohmann::json> ParseJson(std::string_view text);

// The same for text that must hold an object.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text);

// Parses a request's JSON. An object keeps its keys in order, and of a
// repeated key the last value. ResourceExhausted if arrays and objects nest
// deeper than `max_depth`, and InvalidArgument for any other fault. Looking up
// a key in the result takes time linear in the object's size.
absl::StatusOr<nlohmann::ordered_json> ParseOrderedJson(std::string_view text,
                                                        int max_depth);

// Reads a file that holds one JSON object. Errors name the file.
absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path);

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_JSON_H_
