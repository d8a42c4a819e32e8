#ifndef LOCKSTEP_SERVICES_TEXT_TOOL_CALL_PARSER_H_
#define LOCKSTEP_SERVICES_TEXT_TOOL_CALL_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/stream_chunk.h"

namespace lockstep {

// Tells the tool calls in an answer from its text, as the answer arrives.
// docs/chat-templates.md gives the forms. It takes any bytes, in time linear in
// their number, and how they are cut makes no difference. Thread-compatible.
class ToolCallParser {
 public:
  static constexpr std::string_view kOpenTag = "<tool_call>";
  static constexpr std::string_view kCloseTag = "</tool_call>";
  static constexpr std::string_view kPythonTag = "<|python_tag|>";

  struct Options {
    bool at_most_one = false;  // All that follows the first call is dropped.
    int max_json_depth = 64;   // Of a call's arguments.
  };

  // A stretch of the input. Joined, the parts' sources are all of it.
  struct Part {
    std::string source;
    bool is_text = false;          // If not, it is a call or is dropped.
    std::optional<ToolCall> call;  // Without an id.
  };
  using Parts = std::vector<Part>;

  explicit ToolCallParser(Options options) : options_(options) {}

  // Adds to `parts` what `text` settles, and holds back what may yet be a call.
  void Push(std::string_view text, Parts& parts);

  // Settles what is held as text, since something else comes between it and the
  // next Push().
  void Interrupt(Parts& parts);

  // Settles the rest. If the answer `stopped`, rather than being cut off, its
  // last call needs no closing tag.
  void Finish(bool stopped, Parts& parts);

  // Whether the input ends inside a JSON string of what may be a call.
  bool in_string() const { return state_ == State::kString; }
  // Whether `at_most_one` has had its call.
  bool done() const { return state_ == State::kDone; }

 private:
  enum class State : uint8_t {
    kText,
    kOpeningTag,
    kBeforeObject,
    kObject,
    kString,
    kEscape,
    kAfterObject,
    kClosingTag,
    kDone,
  };

  // Each takes the byte that has just been added to `held_`. False means that
  // it cannot continue what is held.
  bool Accept(char c, Parts& parts);
  void AcceptInText(char c, Parts& parts);
  bool AcceptInOpeningTag();
  bool AcceptInObject(char c, Parts& parts);
  bool AcceptInClosingTag(Parts& parts);

  void StartObject();
  void EndObject(Parts& parts);
  void GiveUp(Parts& parts);
  void ReleaseText(Parts& parts);
  void ReleaseCall(Parts& parts);
  void Drop(Parts& parts);

  // What is held of the tag or object that is being read.
  std::string_view current() const {
    return std::string_view(held_).substr(start_);
  }

  Options options_;
  State state_ = State::kText;
  std::string held_;
  size_t start_ = 0;
  size_t depth_ = 0;
  bool tagged_ = false;        // Whether the object follows kOpenTag.
  bool may_be_bare_ = true;    // Only untagged calls have come so far.
  bool follows_call_ = false;  // No text has come since the last call.
  bool separated_ = false;     // A semicolon has.
  std::optional<ToolCall> call_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_TOOL_CALL_PARSER_H_
