#include "services/text/tool_call_parser.h"

#include <utility>

#include "core/json.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

bool IsJsonSpace(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

// Whether `c` can stand outside a string, and is no bracket or quote.
bool IsJsonFiller(char c) {
  constexpr std::string_view kOthers = ",:+-.0123456789Eaeflnrstu";
  return IsJsonSpace(c) || kOthers.find(c) != std::string_view::npos;
}

// The length of the string literal or other byte that starts valid JSON.
size_t LexemeSize(std::string_view json) {
  if (json.front() != '"') return 1;
  size_t end = 1;
  while (json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  return end + 1;
}

// Valid JSON without its white space. Printing the parsed value instead would
// round a number that has more digits than a double.
std::string Compacted(std::string_view json) {
  std::string compact;
  while (!json.empty()) {
    const size_t size = LexemeSize(json);
    if (!IsJsonSpace(json.front())) compact += json.substr(0, size);
    json.remove_prefix(size);
  }
  return compact;
}

// How a valid, compact object spells the last value of `key`.
std::string_view SourceOfMember(std::string_view object,
                                const std::string& key) {
  std::string_view found;
  for (size_t at = 1; at + 1 < object.size(); ++at) {
    const std::string_view name =
        object.substr(at, LexemeSize(object.substr(at)));
    const size_t start = at + name.size() + 1;
    int depth = 0;
    for (at = start; depth > 0 || (object[at] != ',' && object[at] != '}');
         at += LexemeSize(object.substr(at))) {
      if (object[at] == '{' || object[at] == '[') ++depth;
      if (object[at] == '}' || object[at] == ']') --depth;
    }
    if (nlohmann::ordered_json::parse(name) == key) {
      found = object.substr(start, at - start);
    }
  }
  return found;
}

std::optional<ToolCall> ReadCall(std::string_view text, bool tagged,
                                 int max_depth) {
  using Json = nlohmann::ordered_json;
  absl::StatusOr<Json> object = ParseOrderedJson(text, max_depth + 1);
  if (!object.ok()) return std::nullopt;
  const auto name = object->find("name");
  if (name == object->end() || !name->is_string()) return std::nullopt;
  ToolCall call = {.name = name->get<std::string>(), .arguments_json = "{}"};
  if (call.name.empty()) return std::nullopt;

  auto given = object->find("arguments");
  if (given == object->end()) given = object->find("parameters");
  if (given == object->end()) {
    // Untagged, this is any answer in JSON. With more keys, they would be lost.
    if (tagged && object->size() == 1) return call;
    return std::nullopt;
  }
  if (given->is_object()) {
    call.arguments_json = SourceOfMember(Compacted(text), given.key());
    return call;
  }
  // Some models write the object into a string, as OpenAI's API does.
  if (!given->is_string()) return std::nullopt;
  const auto& inner = given->get_ref<const std::string&>();
  const absl::StatusOr<Json> arguments = ParseOrderedJson(inner, max_depth);
  if (!arguments.ok() || !arguments->is_object()) return std::nullopt;
  // The parser passes over a byte order mark.
  call.arguments_json = Compacted(inner.substr(inner.find('{')));
  return call;
}

}  // namespace

void ToolCallParser::Push(std::string_view text, Parts& parts) {
  for (const char c : text) {
    held_ += c;
    while (!Accept(c, parts)) {
      held_.pop_back();
      GiveUp(parts);
      held_ += c;
    }
  }
  if (done()) Drop(parts);
}

void ToolCallParser::Interrupt(Parts& parts) {
  // White space does not keep an untagged call from being the whole answer.
  const bool may_be_bare = may_be_bare_ && state_ == State::kText;
  ReleaseText(parts);
  may_be_bare_ = may_be_bare;
}

void ToolCallParser::Finish(bool stopped, Parts& parts) {
  if (stopped && call_) {
    ReleaseCall(parts);
  } else if (done() || (state_ == State::kText && follows_call_)) {
    Drop(parts);
  } else {
    ReleaseText(parts);
  }
}

bool ToolCallParser::Accept(char c, Parts& parts) {
  switch (state_) {
    case State::kText:
      AcceptInText(c, parts);
      return true;
    case State::kOpeningTag:
      return AcceptInOpeningTag();
    case State::kBeforeObject:
      if (c == '{') StartObject();
      return c == '{' || IsJsonSpace(c);
    case State::kObject:
      return AcceptInObject(c, parts);
    case State::kString:
      if (c == '"') state_ = State::kObject;
      if (c == '\\') state_ = State::kEscape;
      // So a quote that is never closed costs one line, and no later call.
      return c != '\n';
    case State::kEscape:
      state_ = State::kString;
      return c != '\n';
    case State::kAfterObject:
      if (c != '<') return IsJsonSpace(c);
      start_ = held_.size() - 1;
      state_ = State::kClosingTag;
      return true;
    case State::kClosingTag:
      return AcceptInClosingTag(parts);
    case State::kDone:
      break;
  }
  return true;
}

void ToolCallParser::AcceptInText(char c, Parts& parts) {
  if (c == '<') {
    start_ = held_.size() - 1;
    state_ = State::kOpeningTag;
  } else if (c == '{' && may_be_bare_) {
    tagged_ = false;
    StartObject();
  } else if (c == ';' && may_be_bare_ && follows_call_ && !separated_) {
    separated_ = true;
  } else if (!IsJsonSpace(c)) {
    ReleaseText(parts);
  }
}

bool ToolCallParser::AcceptInOpeningTag() {
  tagged_ = kOpenTag.starts_with(current());
  if (!tagged_ && !(may_be_bare_ && kPythonTag.starts_with(current()))) {
    return false;
  }
  if (current().ends_with('>')) state_ = State::kBeforeObject;
  return true;
}

bool ToolCallParser::AcceptInObject(char c, Parts& parts) {
  if (c == '"') {
    state_ = State::kString;
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if (c == '}' || c == ']') {
    if (--depth_ == 0) EndObject(parts);
  } else {
    return IsJsonFiller(c);
  }
  return true;
}

bool ToolCallParser::AcceptInClosingTag(Parts& parts) {
  if (!kCloseTag.starts_with(current())) return false;
  if (current() == kCloseTag) ReleaseCall(parts);
  return true;
}

void ToolCallParser::StartObject() {
  start_ = held_.size() - 1;
  depth_ = 1;
  state_ = State::kObject;
}

void ToolCallParser::EndObject(Parts& parts) {
  call_ = ReadCall(current(), tagged_, options_.max_json_depth);
  if (!call_) {
    ReleaseText(parts);
  } else if (tagged_) {
    state_ = State::kAfterObject;
  } else {
    ReleaseCall(parts);
  }
}

void ToolCallParser::GiveUp(Parts& parts) {
  // What was taken for the start of a closing tag may start an opening one.
  const bool reopens = state_ == State::kClosingTag && current() == "<";
  if (reopens) held_.pop_back();
  ReleaseText(parts);
  if (!reopens) return;
  held_ = "<";
  AcceptInText('<', parts);
}

void ToolCallParser::ReleaseText(Parts& parts) {
  if (held_.empty()) return;
  if (parts.empty() || !parts.back().is_text) {
    parts.push_back({.is_text = true});
  }
  parts.back().source += std::exchange(held_, {});
  call_.reset();
  state_ = State::kText;
  may_be_bare_ = false;
  follows_call_ = false;
}

void ToolCallParser::ReleaseCall(Parts& parts) {
  parts.push_back({.source = std::exchange(held_, {}),
                   .call = std::exchange(call_, std::nullopt)});
  state_ = options_.at_most_one ? State::kDone : State::kText;
  may_be_bare_ = !tagged_;
  follows_call_ = true;
  separated_ = false;
}

void ToolCallParser::Drop(Parts& parts) {
  if (held_.empty()) return;
  if (parts.empty() || parts.back().is_text || parts.back().call) {
    parts.emplace_back();
  }
  parts.back().source += std::exchange(held_, {});
}

}  // namespace lockstep
