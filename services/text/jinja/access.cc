#include "services/text/jinja/access.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

std::optional<Value> FindAttribute(Context& context, const Value& owner,
                                   std::string_view name) {
  if (owner.Is<Undefined>()) FailOnType(owner, "an object");
  if (owner.Is<Object*>()) return owner.As<Object*>()->Attribute(name);
  if (owner.Is<Namespace*>())
    return owner.As<Namespace*>()->attributes.Find(name);
  return FindMethod(context, owner, name);
}

bool HasPositions(const Value& value) {
  return value.IsString() || (value.Is<const Sequence*>() &&
                              value.As<const Sequence*>()->indexable());
}

// `text` as the same kind of string as `model`.
Value StringLike(const Value& model, std::string_view text) {
  return model.Is<Markup>() ? Value(Markup{text}) : Value(text);
}

std::string_view Characters(std::string_view text, size_t start, size_t count) {
  text.remove_prefix(CharacterOffset(text, start));
  return text.substr(0, CharacterOffset(text, count));
}

std::optional<Value> FindItem(Context& context, const Value& owner,
                              const Value& key) {
  if (owner.Is<const Dict*>() && IsHashable(context, key)) {
    return owner.As<const Dict*>()->Find(key);
  }
  if (!HasPositions(owner) || !key.IsInteger()) return std::nullopt;
  const auto size = static_cast<int64_t>(Length(context, owner));
  const int64_t index = key.AsInteger() + (key.AsInteger() < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  if (owner.IsString())
    return StringLike(owner, Characters(owner.AsString(), index, 1));
  return (*owner.As<const Sequence*>())[index];
}

// A bound of a slice as a position from -1 to `size`.
int64_t ClampBound(const Value& bound, int64_t fallback, int64_t size,
                   bool backward) {
  if (bound.Is<None>()) return fallback;
  const int64_t index = bound.AsInteger() + (bound.AsInteger() < 0 ? size : 0);
  return backward ? std::clamp<int64_t>(index, -1, size - 1)
                  : std::clamp<int64_t>(index, 0, size);
}

}  // namespace

Value GetAttribute(Context& context, const Value& owner,
                   std::string_view name) {
  if (const auto attribute = FindAttribute(context, owner, name))
    return *attribute;
  return FindItem(context, owner, name).value_or(Undefined{name});
}

Value GetItem(Context& context, const Value& owner, const Value& key) {
  if (owner.Is<Undefined>()) FailOnType(owner, "an object");
  if (const auto item = FindItem(context, owner, key)) return *item;
  if (!key.IsString()) return Undefined{"the item"};
  return FindAttribute(context, owner, key.AsString())
      .value_or(Undefined{key.AsString()});
}

Value GetSlice(Context& context, const Value& owner, const Value& start,
               const Value& stop, const Value& step) {
  if (!HasPositions(owner)) FailOnType(owner, "a string or a list to slice");
  const auto size = static_cast<int64_t>(Length(context, owner));
  const int64_t stride =
      step.Is<None>() ? 1 : std::clamp(step.AsInteger(), -size - 1, size + 1);
  if (stride == 0) Fail("a slice's step cannot be zero");
  const bool backward = stride < 0;
  const int64_t first =
      ClampBound(start, backward ? size - 1 : 0, size, backward);
  const int64_t last = ClampBound(stop, backward ? -1 : size, size, backward);
  const size_t count = std::max<int64_t>(
      0, (last - first + stride + (backward ? 1 : -1)) / stride);

  if (owner.IsString() && stride == 1) {
    return StringLike(owner, Characters(owner.AsString(), first, count));
  }
  const Sequence slice = Iterate(context, owner).Slice(first, stride, count);
  if (!owner.IsString()) return &context.New<Sequence>(slice);
  Text& text = context.NewText();
  for (const Value character : slice) text += character.AsString();
  return StringLike(owner, text);
}

Value GetPath(Context& context, const Value& owner, const Value& path,
              const Value& fallback) {
  const auto follow = [&](const Value& from, const Value& key) {
    context.Step();
    const Value item = GetItem(context, from, key);
    return item.Is<Undefined>() && !fallback.Is<Undefined>() ? fallback : item;
  };
  if (path.Is<None>()) return owner;
  if (!path.IsString()) return follow(owner, path);
  Value value = owner;
  for (std::string_view rest = context.Scan(path.AsString());;) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    const char* end = part.data() + part.size();
    uint32_t index = 0;
    const bool numeric =
        !part.empty() && std::from_chars(part.data(), end, index).ptr == end;
    value = follow(value, numeric ? Value(int64_t{index}) : Value(part));
    if (part.size() == rest.size()) return value;
    rest.remove_prefix(part.size() + 1);
  }
}

}  // namespace lockstep::jinja
