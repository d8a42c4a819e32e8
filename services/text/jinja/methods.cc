// The methods of dicts and sequences, and the look-up of all methods.

#include <algorithm>
#include <array>

#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"

namespace lockstep::jinja {
namespace {

const Dict& SelfDict(const Call& call) { return *call.self.As<const Dict*>(); }

Value Get(const Call& call) {
  const auto [key, fallback] = call.Bind(1, "", "");
  return SelfDict(call).Find(*key).value_or(fallback.value_or(None{}));
}

Value Keys(const Call& call) {
  call.TakeNoArguments();
  return MakeSequence(call.context, SelfDict(call).keys(),
                      Sequence::Kind::kKeys);
}

Value Values(const Call& call) {
  call.TakeNoArguments();
  return MakeSequence(call.context, SelfDict(call).values(),
                      Sequence::Kind::kValues);
}

Value Pairs(const Call& call) {
  call.TakeNoArguments();
  return MakeSequence(call.context, SelfDict(call).Pairs(),
                      Sequence::Kind::kItems);
}

// Nothing can change a dict or a list, so the original serves as its copy.
Value Copy(const Call& call) {
  call.TakeNoArguments();
  return call.self;
}

Value CountItem(const Call& call) {
  const Value wanted = call.OnlyArgument();
  size_t count = 0;
  for (const Value item : call.SelfItems()) {
    if (Equals(call.context, item, wanted)) ++count;
  }
  return Count(count);
}

Value IndexOfItem(const Call& call) {
  const Value wanted = call.OnlyArgument();
  const Sequence items = Iterate(call.context, call.self);
  for (size_t i = 0; i < items.size(); ++i) {
    if (Equals(call.context, items[i], wanted)) return Count(i);
  }
  Fail("'index' did not find the item");
}

Value Unsupported(const Call& call) {
  Fail("the method '%s' is not supported", call.name);
}

constexpr auto kDictMethods = std::to_array<Builtin>({{"copy", Copy},
                                                      {"fromkeys", Unsupported},
                                                      {"get", Get},
                                                      {"items", Pairs},
                                                      {"keys", Keys},
                                                      {"values", Values}});
constexpr auto kSequenceMethods =
    std::to_array<Builtin>({{"count", CountItem}, {"index", IndexOfItem}});

// These hide a dict's items of the same names from `dict.name`.
constexpr auto kMutatingDictMethods = std::to_array<std::string_view>(
    {"clear", "pop", "popitem", "setdefault", "update"});

// They exist, so that `is defined` answers as in Python, and fail if called.
constexpr auto kOtherStringMethods = std::to_array<std::string_view>(
    {"casefold", "center", "encode", "expandtabs", "format_map", "isascii",
     "isidentifier", "isnumeric", "isprintable", "istitle", "ljust",
     "maketrans", "rjust", "swapcase", "translate", "zfill"});

bool Lists(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::optional<Value> FindMethod(Context& context, const Value& self,
                                std::string_view name) {
  const Builtin* method = nullptr;
  if (self.Is<const Dict*>()) {
    if (Lists(kMutatingDictMethods, name)) return Undefined{name};
    method = FindBuiltin(kDictMethods, name);
  } else if (self.IsString()) {
    if (Lists(kOtherStringMethods, name))
      return MakeCallable(context, {name, Unsupported});
    method = FindBuiltin(StringMethods(), name);
  } else if (self.Is<const Sequence*>() &&
             self.As<const Sequence*>()->indexable()) {
    if (name == "copy" &&
        self.As<const Sequence*>()->kind() == Sequence::Kind::kList) {
      return MakeCallable(context, {name, Copy}, self);
    }
    method = FindBuiltin(kSequenceMethods, name);
  }
  if (method == nullptr) return std::nullopt;
  return MakeCallable(context, *method, self);
}

}  // namespace lockstep::jinja
