#include "services/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "services/text/jinja/error.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// A long double holds every 64-bit integer and every double exactly.
long double Exact(const Value& number) {  // NOLINT(google-runtime-float)
  if (number.Is<double>()) return number.As<double>();
  if (number.Is<HugeInt>()) return number.As<HugeInt>().value;
  return number.AsInteger();
}

// The length of the prefix that the two share.
size_t CountEqualItems(Context& context, const Sequence& left,
                       const Sequence& right) {
  const size_t size = std::min(left.size(), right.size());
  size_t count = 0;
  while (count < size && Equals(context, left[count], right[count])) ++count;
  return count;
}

bool SequencesEqual(Context& context, const Sequence& left,
                    const Sequence& right) {
  if (!left.indexable() && !right.indexable()) {
    Fail("comparing the keys, values or items of dicts is not supported");
  }
  return left.kind() == right.kind() && left.size() == right.size() &&
         CountEqualItems(context, left, right) == left.size();
}

bool DictsEqual(Context& context, const Dict& left, const Dict& right) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    const std::optional<Value> other = right.Find(left.keys()[i]);
    if (!other || !Equals(context, left.values()[i], *other)) return false;
  }
  return true;
}

}  // namespace

std::string_view Value::AsString() const {
  if (!IsString()) FailOnType(*this, "a string");
  return Is<Markup>() ? As<Markup>().text : As<std::string_view>();
}

int64_t Value::AsInteger() const {
  if (!IsInteger()) FailOnType(*this, "a 64-bit integer");
  return Is<bool>() ? static_cast<int64_t>(As<bool>()) : As<int64_t>();
}

double Value::AsDouble() const {
  if (!IsNumber()) FailOnType(*this, "a number");
  return static_cast<double>(Exact(*this));
}

bool Value::IsTrue() const {
  if (Is<bool>()) return As<bool>();
  if (IsNumber()) return AsDouble() != 0;
  if (IsString()) return !AsString().empty();
  if (Is<const Sequence*>()) return !As<const Sequence*>()->empty();
  if (Is<const Dict*>()) return As<const Dict*>()->size() != 0;
  return !Is<Undefined>() && !Is<None>();
}

std::string_view Value::TypeName() const {
  static constexpr std::array<std::string_view, std::variant_size_v<variant>>
      kNames = {"Undefined", "None",      "bool",    "int", "int",
                "float",     "str",       "Markup",  "",    "dict",
                "Namespace", "generator", "function"};
  static constexpr std::array kSequenceNames = {
      "list", "tuple", "range", "dict_keys", "dict_values", "dict_items"};
  if (!Is<const Sequence*>()) return kNames[index()];
  return kSequenceNames[static_cast<size_t>(As<const Sequence*>()->kind())];
}

void FailOnType(const Value& value, std::string_view wanted) {
  if (value.Is<Undefined>())
    Fail("'%.100s' is undefined", value.As<Undefined>().name);
  Fail("expected %s, not %s", wanted, value.TypeName());
}

bool IsIterable(const Value& value) {
  return value.Is<Undefined>() || value.IsString() ||
         value.Is<const Sequence*>() || value.Is<const Dict*>() ||
         value.Is<Generator*>();
}

bool IsHashable(Context& context, const Value& value) {
  if (!value.Is<const Sequence*>()) return !value.Is<const Dict*>();
  const Context::Nested nested(context);
  const Sequence& items = *value.As<const Sequence*>();
  if (items.kind() != Sequence::Kind::kTuple) {
    return items.kind() == Sequence::Kind::kRange ||
           items.kind() == Sequence::Kind::kValues;
  }
  context.Step(items.size());
  return std::ranges::all_of(items.Contiguous(context), [&](const Value& item) {
    return IsHashable(context, item);
  });
}

Sequence Iterate(Context& context, const Value& value) {
  constexpr Sequence::Kind kList = Sequence::Kind::kList;
  if (value.Is<const Sequence*>()) return *value.As<const Sequence*>();
  if (value.Is<const Dict*>()) return {value.As<const Dict*>()->keys(), kList};
  if (value.Is<Undefined>()) return {{}, kList};
  if (value.Is<Generator*>()) {
    const Sequence items = value.As<Generator*>()->remaining;
    value.As<Generator*>()->Skip(items.size());
    return items;
  }
  if (!value.IsString()) FailOnType(value, "something to iterate over");
  Items& characters = NewItems(context);
  characters.reserve(Length(context, value));
  for (std::string_view rest = value.AsString(); !rest.empty();) {
    characters.emplace_back(PopFront(rest));
  }
  return {characters, kList};
}

size_t Length(Context& context, const Value& value) {
  if (value.IsString()) return CountCharacters(context.Scan(value.AsString()));
  if (!IsIterable(value) || value.Is<Generator*>()) {
    FailOnType(value, "something with a length");
  }
  return Iterate(context, value).size();
}

bool Equals(Context& context, const Value& left, const Value& right) {
  const Context::Nested nested(context);
  if (left.IsString() && right.IsString()) {
    return left.AsString().size() == right.AsString().size() &&
           context.Scan(left.AsString()) == right.AsString();
  }
  if (left.IsNumber() && right.IsNumber()) return Exact(left) == Exact(right);
  if (left.index() != right.index()) return false;
  if (left.Is<const Sequence*>()) {
    return SequencesEqual(context, *left.As<const Sequence*>(),
                          *right.As<const Sequence*>());
  }
  if (left.Is<const Dict*>()) {
    return DictsEqual(context, *left.As<const Dict*>(),
                      *right.As<const Dict*>());
  }
  if (left.Is<Namespace*>())
    return left.As<Namespace*>() == right.As<Namespace*>();
  if (left.Is<Generator*>())
    return left.As<Generator*>() == right.As<Generator*>();
  if (left.Is<Object*>()) return left.As<Object*>() == right.As<Object*>();
  return true;  // Both are None, or both are undefined.
}

std::partial_ordering Compare(Context& context, const Value& left,
                              const Value& right) {
  const Context::Nested nested(context);
  if (left.IsNumber() && right.IsNumber()) return Exact(left) <=> Exact(right);
  // UTF-8 sorts by bytes as it does by code points.
  if (left.IsString() && right.IsString()) {
    return context.Scan(left.AsString()) <=> right.AsString();
  }
  if (left.Is<const Sequence*>() && right.Is<const Sequence*>()) {
    const Sequence& a = *left.As<const Sequence*>();
    const Sequence& b = *right.As<const Sequence*>();
    if (a.kind() == b.kind() && a.kind() <= Sequence::Kind::kTuple) {
      const size_t same = CountEqualItems(context, a, b);
      if (same == a.size() || same == b.size()) return a.size() <=> b.size();
      return Compare(context, a[same], b[same]);
    }
  }
  Fail("cannot order %s and %s", left.TypeName(), right.TypeName());
}

}  // namespace lockstep::jinja
