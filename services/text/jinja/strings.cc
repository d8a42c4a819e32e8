#include "services/text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "services/text/jinja/error.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

std::string_view Pop(std::string_view& text, Side side) {
  return side == Side::kLeft ? PopFront(text) : PopBack(text);
}

// `text` without the characters at one side that satisfy `matches`.
template <typename Predicate>
std::string_view DropWhile(std::string_view text, Side side,
                           const Predicate& matches) {
  std::string_view rest = text;
  while (!rest.empty() && matches(Pop(rest, side))) text = rest;
  return text;
}

bool IsSpaceCharacter(std::string_view character) {
  return IsSpace(Decode(character));
}

void SplitAtSpace(std::string_view text, int64_t limit, Side from,
                  Items& parts) {
  while (!(text = DropWhile(text, from, IsSpaceCharacter)).empty()) {
    if (std::ssize(parts) == limit) {
      parts.emplace_back(text);
      return;
    }
    const std::string_view rest =
        DropWhile(text, from, [](std::string_view character) {
          return !IsSpaceCharacter(character);
        });
    parts.emplace_back(text.substr(from == Side::kLeft ? 0 : rest.size(),
                                   text.size() - rest.size()));
    text = rest;
  }
}

}  // namespace

size_t Find(std::string_view text, std::string_view needle) {
  if (needle.empty()) return 0;
  if (text.empty()) return kAbsent;
  // Unlike string_view::find, memmem is linear on any input.
  const void* found =
      memmem(text.data(), text.size(), needle.data(), needle.size());
  return found == nullptr ? kAbsent
                          : static_cast<const char*>(found) - text.data();
}

size_t FindLast(Context& context, std::string_view text,
                std::string_view needle) {
  for (; text.size() >= needle.size(); text.remove_suffix(1)) {
    if (text.ends_with(context.Scan(needle)))
      return text.size() - needle.size();
  }
  return kAbsent;
}

std::string_view Strip(Context& context, std::string_view text,
                       const std::optional<Value>& characters, Side side) {
  const bool spaces = !IsGiven(characters);
  const std::string_view set = spaces ? "" : characters->AsString();
  const auto matches = [&](std::string_view character) {
    return spaces ? IsSpaceCharacter(character)
                  : Find(context.Scan(set), character) != kAbsent;
  };
  if (side != Side::kRight) text = DropWhile(text, Side::kLeft, matches);
  if (side != Side::kLeft) text = DropWhile(text, Side::kRight, matches);
  return text;
}

std::span<const Value> Split(Context& context, std::string_view text,
                             const std::optional<Value>& separator,
                             int64_t limit, Side from) {
  Items& parts = NewItems(context);
  const bool forward = from == Side::kLeft;
  if (IsGiven(separator)) {
    const std::string_view needle = separator->AsString();
    if (needle.empty()) Fail("cannot split at an empty separator");
    while (std::ssize(parts) != limit) {
      const size_t at =
          forward ? Find(text, needle) : FindLast(context, text, needle);
      if (at == kAbsent) break;
      const std::string_view before = text.substr(0, at);
      const std::string_view after = text.substr(at + needle.size());
      parts.emplace_back(forward ? before : after);
      text = forward ? after : before;
    }
    parts.emplace_back(text);
  } else {
    SplitAtSpace(text, limit, from, parts);
  }
  if (!forward) std::ranges::reverse(parts);
  return parts;
}

std::span<const Value> SplitLines(Context& context, std::string_view text,
                                  bool keep_ends) {
  Items& lines = NewItems(context);
  while (!text.empty()) {
    std::string_view rest =
        DropWhile(text, Side::kLeft, [](std::string_view character) {
          return !IsLineBreak(Decode(character));
        });
    const size_t length = text.size() - rest.size();
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (!rest.empty()) PopFront(rest);
    lines.emplace_back(
        text.substr(0, keep_ends ? text.size() - rest.size() : length));
    text = rest;
  }
  return lines;
}

std::string_view Replace(Context& context, std::string_view text,
                         std::string_view from, std::string_view to,
                         int64_t limit) {
  if (Find(text, from) == kAbsent) return text;
  Text& out = context.NewText();
  for (int64_t count = 0; count != limit; ++count) {
    const size_t at = Find(text, from);
    if (at == kAbsent) break;
    context.Step();
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
    if (from.empty()) {  // It matches between characters and at both ends.
      if (text.empty()) break;
      out += PopFront(text);
    }
  }
  return out += text;
}

std::string_view Repeat(Context& context, std::string_view text,
                        int64_t count) {
  if (text.empty() || count <= 0) return "";
  Text& out = context.NewText();
  // The clamp keeps the product from overflowing, and still past the bound.
  out.reserve(text.size() * std::min<size_t>(count, kMaxMemoryBytes));
  for (int64_t i = 0; i < count; ++i) out += text;
  return out;
}

}  // namespace lockstep::jinja
