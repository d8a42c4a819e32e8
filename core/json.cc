#include "core/json.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

absl::Status Malformed(const nlohmann::json::exception& error) {
  // what() reads "[json.exception.parse_error.101] parse error at ...".
  const std::string_view what = error.what();
  // It quotes the input, which need not be UTF-8.
  std::string reason(what.substr(what.find("] ") + 2, 200));
  std::ranges::replace_if(
      reason, [](char c) { return !absl::ascii_isprint(c); }, '?');
  return Invalid("not valid JSON: %s", reason);
}

// Calls `visit` with the index of each byte that stands outside the strings,
// or opens one.
template <typename Visit>
void ForEachBareByte(std::string_view text, Visit visit) {
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else {
      in_string = c == '"';
      visit(i);
    }
  }
}

// Python writes these words bare, and transformers reads them. As strings they
// fail only a field that is used, and the error names it.
std::string QuoteNonFiniteNumbers(std::string_view text) {
  std::string quoted;
  size_t copied = 0;
  ForEachBareByte(text, [&](size_t i) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (i < copied || !text.substr(i).starts_with(word)) continue;
      quoted.append(text, copied, i - copied).append("\"").append(word) += '"';
      copied = i + word.size();
    }
  });
  return quoted.append(text, copied);
}

// Builds a value from the parser's events. The library's own builder searches
// an object for each new key, and copies its members whenever it grows.
class OrderedBuilder {
 public:
  using Json = nlohmann::ordered_json;

  explicit OrderedBuilder(int max_depth) : max_depth_(max_depth) {}

  absl::StatusOr<Json> Take() {
    RETURN_IF_ERROR(error_);
    return std::move(open_.front().values.front());
  }

  // NOLINTBEGIN(readability-identifier-naming): the parser calls these.
  bool null() { return Add(nullptr); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) { return Add(value); }
  bool number_float(double value, const std::string& /*text*/) {
    return Add(value);
  }
  bool string(std::string& value) { return Add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool start_array(size_t /*size*/) { return Open(); }
  bool end_array() { return Add(Close().values); }

  bool start_object(size_t /*size*/) { return Open(); }
  bool key(std::string& key) {
    open_.back().keys.push_back(std::move(key));
    return true;
  }
  bool end_object() {
    Container given = Close();
    Json::object_t object;
    object.reserve(given.keys.size());
    std::map<std::string_view, Json*> members;
    for (size_t i = 0; i < given.keys.size(); ++i) {
      Json*& member = members[given.keys[i]];
      if (member == nullptr) {
        member = &object.emplace_back(given.keys[i], nullptr).second;
      }
      *member = std::move(given.values[i]);
    }
    return Add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) {
    error_ = Malformed(error);
    return false;
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct Container {
    std::vector<std::string> keys;  // None for an array.
    Json::array_t values;
  };

  bool Add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool Open() {
    if (std::ssize(open_) > max_depth_) {
      error_ = Error(absl::StatusCode::kResourceExhausted,
                     "JSON nests deeper than %d levels", max_depth_);
      return false;
    }
    open_.emplace_back();
    return true;
  }

  Container Close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    return closed;
  }

  int max_depth_;
  // The first receives the whole value.
  std::vector<Container> open_ = std::vector<Container>(1);
  absl::Status error_;
};

}  // namespace

size_t CountStringsAndContainers(std::string_view text) {
  size_t count = 0;
  ForEachBareByte(text, [&](size_t i) {
    if (text[i] == '"' || text[i] == '[' || text[i] == '{') ++count;
  });
  return count;
}

// The parser's own depth callback makes parsing quadratic, so count here.
bool NestsDeeperThan(std::string_view text, int max_depth) {
  int depth = 0;
  int deepest = 0;
  ForEachBareByte(text, [&](size_t i) {
    if (text[i] == '[' || text[i] == '{') deepest = std::max(deepest, ++depth);
    if (text[i] == ']' || text[i] == '}') --depth;
  });
  return deepest > max_depth;
}

absl::StatusOr<nlohmann::json> ParseJson(std::string_view text) {
  if (NestsDeeperThan(text, kMaxJsonDepth)) {
    return Invalid("JSON nests deeper than %d levels", kMaxJsonDepth);
  }
  try {
    return nlohmann::json::parse(QuoteNonFiniteNumbers(text));
  } catch (const nlohmann::json::exception& error) {
    return Malformed(error);
  }
}

absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text) {
  ASSIGN_OR_RETURN(nlohmann::json json, ParseJson(text));
  if (!json.is_object()) return Invalid("expected a JSON object");
  return json;
}

absl::StatusOr<nlohmann::ordered_json> ParseOrderedJson(std::string_view text,
                                                        int max_depth) {
  // The parser takes a NUL for the end of its input.
  if (const size_t at = text.find('\0'); at != std::string_view::npos) {
    return Invalid("not valid JSON: byte %d is a NUL", at);
  }
  OrderedBuilder builder(max_depth);
  nlohmann::ordered_json::sax_parse(text, &builder);
  return builder.Take();
}

absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return WithContext(ParseJsonObject(text), path.native());
}

}  // namespace lockstep
