// The functions that Jinja and transformers give to every template.

#include <algorithm>
#include <array>
#include <ctime>
#include <string>

#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/operators.h"
#include "services/text/jinja/printing.h"

namespace lockstep::jinja {
namespace {

Value Range(const Call& call) {
  const auto [first, second, third] = call.Bind(1, "", "", "");
  const int64_t start = second ? first->AsInteger() : 0;
  const int64_t stop = second.value_or(*first).AsInteger();
  const int64_t step = third.value_or(1).AsInteger();
  if (step == 0) Fail("a range's step cannot be zero");
  // Rounds (stop - start) / step up. The operators catch an overflow.
  const Value span =
      ApplyOperator(call.context, Operator::kSubtract, start, stop);
  const Value steps =
      Negate(ApplyOperator(call.context, Operator::kFloorDivide, span, step));
  const size_t size = std::max<int64_t>(0, steps.AsInteger());
  if (size > kMaxRangeItems)
    Fail("a range has more than %d items", kMaxRangeItems);
  return &call.context.New<Sequence>(Sequence::Range(start, step, size));
}

// Fills `dict` as Python's dict(...) would.
void Fill(const Call& call, Dict& dict) {
  const auto& [positional, keywords] = call.arguments;
  if (positional.size() > 1) Fail("'%s' takes at most 1 argument", call.name);
  for (const Value& source : positional) {
    if (source.Is<Undefined>()) FailOnType(source, "a dict");
    if (source.Is<const Dict*>()) {
      dict.Update(*source.As<const Dict*>());
      continue;
    }
    for (const Value item : Iterate(call.context, source)) {
      call.context.Step();
      const Sequence pair = Iterate(call.context, item);
      if (pair.size() != 2) Fail("'%s' takes pairs", call.name);
      dict.Set(pair[0], pair[1]);
    }
  }
  for (const Keyword& keyword : keywords) dict.Set(keyword.name, keyword.value);
}

Value MakeDict(const Call& call) {
  Dict& dict = NewDict(call.context);
  Fill(call, dict);
  return &dict;
}

Value MakeNamespace(const Call& call) {
  auto& result = call.context.New<Namespace>(call.context);
  Fill(call, result.attributes);
  for (const Value& name : result.attributes.keys())
    Namespace::CheckName(name.AsString());
  return &result;
}

Value RaiseException(const Call& call) {
  Fail("%.1000s", Str(call.context, call.OnlyArgument("message")));
}

Value StrftimeNow(const Call& call) {
  constexpr std::string_view kSupported =
      "aAbBcCdDeFGhHIjklmMnpPrRStTuUVwWxXyY%";
  const std::string_view format =
      call.context.Scan(call.OnlyArgument("format").AsString());
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  Text& out = call.context.NewText();
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') {
      out += format[i];
      continue;
    }
    const std::string directive(
        format.substr(i, format.substr(i).starts_with("%-") ? 3 : 2));
    if (directive.size() < 2 ||
        kSupported.find(directive.back()) == std::string_view::npos) {
      Fail("the time format '%s' is not supported", directive);
    }
    call.context.Step(kBytesPerStep);
    std::array<char, 64> buffer = {};
    out.append(buffer.data(), std::strftime(buffer.data(), buffer.size(),
                                            directive.c_str(), &local));
    i += directive.size() - 1;
  }
  return out;
}

Value UnsupportedGlobal(const Call& call) {
  Fail("the function '%s' is not supported", call.name);
}

constexpr auto kGlobals = std::to_array<Builtin>({
    {"dict", MakeDict},
    {"namespace", MakeNamespace},
    {"raise_exception", RaiseException},
    {"range", Range},
    {"strftime_now", StrftimeNow},
    {"cycler", UnsupportedGlobal},
    {"joiner", UnsupportedGlobal},
    {"lipsum", UnsupportedGlobal},
});

}  // namespace

std::optional<Value> FindGlobal(Context& context, std::string_view name) {
  const Builtin* global = FindBuiltin(kGlobals, name);
  if (global == nullptr) return std::nullopt;
  return MakeCallable(context, *global);
}

}  // namespace lockstep::jinja
