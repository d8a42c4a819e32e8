#include "services/text/thinking_splitter.h"

#include <utility>

namespace lockstep {

ThinkingSplitter::Shown ThinkingSplitter::PushMarker(bool opens,
                                                     std::string text) {
  if (!opens && in_thoughts()) {
    place_ = Place::kAfterThoughts;
    span_has_text_ = false;
    line_ends_ = captured_any_ ? "\n" : "";  // It parts two spans.
  }
  if (opens) place_ = Place::kThoughts;
  if (mode_ != Thinking::kShow) text.clear();
  return {std::move(text), true};
}

ThinkingSplitter::Shown ThinkingSplitter::PushText(std::string text,
                                                   std::string& reasoning) {
  if (mode_ == Thinking::kShow) return {std::move(text), in_thoughts()};
  if (in_thoughts()) {
    if (mode_ == Thinking::kCapture) Capture(text, reasoning);
    return {"", true};
  }
  if (place_ == Place::kAfterThoughts) {
    text.erase(0, text.find_first_not_of("\r\n"));
    if (!text.empty()) place_ = Place::kAnswer;
  }
  return {std::move(text), false};
}

void ThinkingSplitter::Capture(const std::string& text,
                               std::string& reasoning) {
  for (const char c : text) {
    if (c == '\n' || c == '\r') {
      if (span_has_text_) line_ends_ += c;
      continue;
    }
    reasoning += std::exchange(line_ends_, {});
    reasoning += c;
    span_has_text_ = true;
    captured_any_ = true;
  }
}

}  // namespace lockstep
