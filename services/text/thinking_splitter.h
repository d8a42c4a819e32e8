#ifndef LOCKSTEP_SERVICES_TEXT_THINKING_SPLITTER_H_
#define LOCKSTEP_SERVICES_TEXT_THINKING_SPLITTER_H_

#include <cstdint>
#include <string>

#include "core/options.h"
#include "core/token.h"

namespace lockstep {

// The tokens between which a model thinks. A model that has none has -1.
struct ThinkingMarkers {
  bool Has(TokenId token) const { return token == open || token == close; }

  TokenId open = -1;
  TokenId close = -1;
};

// Tells a model's thoughts from its answer, a token at a time.
// Thread-compatible.
class ThinkingSplitter {
 public:
  enum class Place : uint8_t {
    kAnswer,
    kThoughts,
    kAfterThoughts,  // Nothing but line ends has followed the closing marker.
  };

  // What a token adds to the text.
  struct Shown {
    std::string text;
    bool is_thought = false;  // Or a marker.
  };

  // `start` is where the prompt ends.
  ThinkingSplitter(Thinking mode, Place start) : mode_(mode), place_(start) {}

  Shown PushMarker(bool opens, std::string text);
  // Adds captured thoughts to `reasoning`.
  Shown PushText(std::string text, std::string& reasoning);

  bool in_thoughts() const { return place_ == Place::kThoughts; }

 private:
  void Capture(const std::string& text, std::string& reasoning);

  Thinking mode_;
  Place place_;
  bool span_has_text_ = false;
  bool captured_any_ = false;
  std::string line_ends_;  // Held back until more thoughts follow.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_THINKING_SPLITTER_H_
