#ifndef LOCKSTEP_MODELS_TOKENIZER_JSON_TAPE_H_
#define LOCKSTEP_MODELS_TOKENIZER_JSON_TAPE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace lockstep::tokenization {

// A value on a JsonTape. A list is followed by its elements, and an object by
// its keys and values in turn.
struct JsonNode {
  enum Kind : uint8_t { kNull, kBool, kNumber, kString, kList, kObject };

  // What is inside lies in [first(), next()).
  const JsonNode* first() const { return this + 1; }
  const JsonNode* next() const { return this + extent; }

  Kind kind;
  uint32_t extent = 1;  // In nodes: itself and all inside it.
  double number = 0;    // A bool is 0 or 1.
  std::string_view text;
};

// A JSON document, laid out flat in the order of its text. A tokenizer.json has
// half a million small values, and a tree of them takes longer to build and
// free than all the rest of loading.
class JsonTape {
 public:
  JsonTape() = default;
  JsonTape(const JsonTape&) = delete;
  JsonTape& operator=(const JsonTape&) = delete;

  // Accepts what ParseJson() does, and fails as it does. Call it once.
  absl::Status Parse(std::string_view text);

  const JsonNode& root() const { return nodes_.front(); }

 private:
  std::vector<JsonNode> nodes_;
  std::string strings_;  // What the nodes' texts point into.
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_JSON_TAPE_H_
