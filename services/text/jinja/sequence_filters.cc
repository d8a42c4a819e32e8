// The filters that take a list, a dict or anything else with items.

#include <algorithm>
#include <array>
#include <vector>

#include "services/text/jinja/access.h"
#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/operators.h"
#include "services/text/jinja/printing.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

Value LengthFilter(const Call& call) {
  call.TakeNoArguments();
  return Count(Length(call.context, call.self));
}

Value List(const Call& call) {
  call.TakeNoArguments();
  return MakeSequence(
      call.context, Iterate(call.context, call.self).Contiguous(call.context));
}

Value First(const Call& call) {
  call.TakeNoArguments();
  const bool generator = call.self.Is<Generator*>();
  const Sequence items = generator ? call.self.As<Generator*>()->remaining
                                   : Iterate(call.context, call.self);
  if (items.empty()) return Undefined{"the first item"};
  if (generator) call.self.As<Generator*>()->Skip(1);
  return items[0];
}

Value Last(const Call& call) {
  call.TakeNoArguments();
  const size_t size = Length(call.context, call.self);
  if (size == 0) return Undefined{"the last item"};
  return Iterate(call.context, call.self)[size - 1];
}

Value Reverse(const Call& call) {
  call.TakeNoArguments();
  Context& context = call.context;
  if (call.self.IsString())
    return GetSlice(context, call.self, None{}, None{}, -1);
  const Sequence reversed = Iterate(context, call.self).Reversed();
  if (call.self.Is<Generator*>())
    return MakeSequence(context, reversed.Contiguous(context));
  return &context.New<Generator>(reversed);
}

Value Join(const Call& call) {
  const auto [separator_argument, path] = call.Bind(0, "d", "attribute");
  Context& context = call.context;
  const std::string_view separator =
      Str(context, separator_argument.value_or(""));
  const Sequence items = call.SelfItems();
  Text& out = context.NewText();
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += separator;
    out += Str(context, GetPath(context, items[i], path.value_or(None{})));
  }
  return out;
}

Value Sum(const Call& call) {
  const auto [path, start] = call.Bind(0, "attribute", "start");
  Value sum = start.value_or(0);
  if (sum.IsString()) Fail("'sum' cannot add strings; use 'join'");
  for (const Value item : call.SelfItems()) {
    sum = ApplyOperator(call.context, Operator::kAdd, sum,
                        GetPath(call.context, item, path.value_or(None{})));
  }
  return sum;
}

std::span<const Value> SelfPairs(const Call& call) {
  if (!call.self.Is<const Dict*>()) FailOnType(call.self, "a dict");
  return call.self.As<const Dict*>()->Pairs();
}

Value PairsFilter(const Call& call) {
  call.TakeNoArguments();
  if (call.self.Is<Undefined>()) return MakeGenerator(call.context, {});
  return MakeGenerator(call.context, SelfPairs(call));
}

// `map(attribute=...)`.
Value MapAttribute(const Call& call) {
  const auto [path, fallback] = call.Bind(1, "attribute", "default");
  Items& results = NewItems(call.context);
  for (const Value item : call.SelfItems()) {
    results.push_back(GetPath(call.context, item, *path,
                              IsGiven(fallback) ? *fallback : Value()));
  }
  return MakeGenerator(call.context, results);
}

// The filter or test that the first of `arguments` names, given the others.
Call NamedCall(Context& context, const Value& self,
               const Arguments& arguments) {
  return {context,
          arguments.positional[0].AsString(),
          self,
          {arguments.positional.subspan(1), arguments.keywords}};
}

Value Map(const Call& call) {
  if (!call.self.IsTrue()) return MakeGenerator(call.context, {});
  if (call.arguments.positional.empty()) return MapAttribute(call);
  Items& results = NewItems(call.context);
  for (const Value item : call.SelfItems()) {
    results.push_back(
        ApplyFilter(NamedCall(call.context, item, call.arguments)));
  }
  return MakeGenerator(call.context, results);
}

// select, reject, selectattr and rejectattr.
Value Select(const Call& call) {
  Context& context = call.context;
  if (!call.self.IsTrue()) return MakeGenerator(context, {});
  Arguments test = call.arguments;
  Value path = None{};
  if (call.name.ends_with("attr")) {
    if (test.positional.empty())
      Fail("'%s' needs an attribute's name", call.name);
    path = test.positional.front();
    test.positional = test.positional.subspan(1);
  }
  Items& kept = NewItems(context);
  for (const Value item : call.SelfItems()) {
    const Value subject = GetPath(context, item, path);
    const bool passes = test.positional.empty()
                            ? subject.IsTrue()
                            : ApplyTest(NamedCall(context, subject, test));
    if (passes == call.name.starts_with("select")) kept.push_back(item);
  }
  return MakeGenerator(context, kept);
}

// An item, and what it is sorted or told apart by.
struct Keyed {
  Value key;
  Value item;
};

std::pmr::vector<Keyed> WithKeys(Context& context, const Sequence& items,
                                 const std::optional<Value>& path,
                                 const std::optional<Value>& case_sensitive) {
  std::pmr::vector<Keyed> keyed(&context);
  keyed.reserve(items.size());
  for (const Value item : items) {
    Value key = GetPath(context, item, path.value_or(None{}));
    if (key.IsString() && !IsTrue(case_sensitive))
      key = Lower(context, key.AsString());
    keyed.push_back({key, item});
  }
  return keyed;
}

Value Sorted(Context& context, std::pmr::vector<Keyed> keyed, bool descending) {
  std::ranges::stable_sort(keyed, [&](const Keyed& a, const Keyed& b) {
    // Equal keys need no order: Jinja sorts items that all lack the attribute.
    if (Equals(context, a.key, b.key)) return false;
    const std::partial_ordering order = Compare(context, a.key, b.key);
    return descending ? std::is_gt(order) : std::is_lt(order);
  });
  Items& items = NewItems(context);
  for (const Keyed& entry : keyed) items.push_back(entry.item);
  return MakeSequence(context, items);
}

Value Sort(const Call& call) {
  const auto [reverse, case_sensitive, path] =
      call.Bind(0, "reverse", "case_sensitive", "attribute");
  if (path && path->IsString() &&
      path->AsString().find(',') != std::string_view::npos) {
    Fail("sorting by several attributes is not supported");
  }
  return Sorted(call.context,
                WithKeys(call.context, call.SelfItems(), path, case_sensitive),
                reverse.value_or(0).AsInteger() != 0);
}

Value DictSort(const Call& call) {
  const auto [case_sensitive, by, reverse] =
      call.Bind(0, "case_sensitive", "by", "reverse");
  const std::string_view part = by.value_or("key").AsString();
  if (part != "key" && part != "value")
    Fail("'dictsort' sorts by 'key' or 'value'");
  const Sequence pairs(SelfPairs(call), Sequence::Kind::kList);
  return Sorted(call.context,
                WithKeys(call.context, pairs, Value(part == "key" ? 0 : 1),
                         case_sensitive),
                reverse.value_or(0).AsInteger() != 0);
}

Value Unique(const Call& call) {
  const auto [case_sensitive, path] =
      call.Bind(0, "case_sensitive", "attribute");
  Dict& firsts = NewDict(call.context);
  for (const auto& [key, item] :
       WithKeys(call.context, call.SelfItems(), path, case_sensitive)) {
    if (!firsts.Find(key)) firsts.Set(key, item);
  }
  return MakeGenerator(call.context, firsts.values());
}

// The first item that no other is `kBeats` than.
template <Operator kBeats>
Value Extreme(const Call& call) {
  const auto [case_sensitive, path] =
      call.Bind(0, "case_sensitive", "attribute");
  const std::pmr::vector<Keyed> keyed =
      WithKeys(call.context, call.SelfItems(), path, case_sensitive);
  if (keyed.empty()) return Undefined{call.name};
  Keyed best = keyed.front();
  for (const Keyed& entry : std::span(keyed).subspan(1)) {
    if (ApplyOperator(call.context, kBeats, entry.key, best.key).IsTrue())
      best = entry;
  }
  return best.item;
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"count", LengthFilter},
    {"dictsort", DictSort},
    {"first", First},
    {"items", PairsFilter},
    {"join", Join},
    {"last", Last},
    {"length", LengthFilter},
    {"list", List},
    {"map", Map},
    {"max", Extreme<Operator::kGreater>},
    {"min", Extreme<Operator::kLess>},
    {"reject", Select},
    {"rejectattr", Select},
    {"reverse", Reverse},
    {"select", Select},
    {"selectattr", Select},
    {"sort", Sort},
    {"sum", Sum},
    {"unique", Unique},
});

}  // namespace

std::span<const Builtin> SequenceFilters() { return kSequenceFilters; }

}  // namespace lockstep::jinja
