// The methods of Python's str.

#include <algorithm>
#include <array>

#include "services/text/jinja/access.h"
#include "services/text/jinja/builtins.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/strings.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

template <Side kSide>
Value StripMethod(const Call& call) {
  const auto [characters] = call.Bind(0, "");
  return Strip(call.context, call.SelfText(), characters, kSide);
}

template <Side kFrom>
Value SplitMethod(const Call& call) {
  const auto [separator, limit] = call.Bind(0, "sep", "maxsplit");
  return MakeSequence(call.context,
                      Split(call.context, call.SelfText(), separator,
                            limit.value_or(-1).AsInteger(), kFrom));
}

Value SplitLinesMethod(const Call& call) {
  const auto [keep_ends] = call.Bind(0, "keepends");
  return MakeSequence(call.context,
                      SplitLines(call.context, call.SelfText(),
                                 keep_ends.value_or(0).AsInteger() != 0));
}

template <Side kFrom>
Value Partition(const Call& call) {
  const Value separator = call.OnlyArgument().AsString();
  const std::span<const Value> parts =
      Split(call.context, call.SelfText(), separator, 1, kFrom);
  Items& items = NewItems(call.context);
  if (parts.size() == 2) {
    items = {parts[0], separator, parts[1]};
  } else {
    items.assign(3, "");
    items[kFrom == Side::kLeft ? 0 : 2] = parts[0];
  }
  return MakeSequence(call.context, items, Sequence::Kind::kTuple);
}

Value ReplaceMethod(const Call& call) {
  const auto [from, to, limit] = call.Bind(2, "", "", "");
  return Replace(call.context, call.SelfText(), from->AsString(),
                 to->AsString(), limit.value_or(-1).AsInteger());
}

Value JoinMethod(const Call& call) {
  const std::string_view separator = call.SelfText();
  const Sequence items = Iterate(call.context, call.OnlyArgument());
  call.context.Step(items.size());
  Text& out = call.context.NewText();
  for (size_t i = 0; i < items.size(); ++i) {
    out.append(i > 0 ? separator : "").append(items[i].AsString());
  }
  return out;
}

// The arguments of a method that looks for something between two positions.
struct Search {
  Value needle;
  std::optional<std::string_view> window;  // Unset if the positions cross.
};

Search BindSearch(const Call& call) {
  const auto [needle, start, stop] = call.Bind(1, "", "", "");
  const std::string_view text = call.self.AsString();
  if (!start) return {*needle, text};
  const auto slice = [&](const Value& from, const Value& to) {
    return GetSlice(call.context, text, from, to, None{}).AsString();
  };
  const std::string_view head = slice(None{}, stop.value_or(None{}));
  const std::string_view tail = slice(*start, None{});
  const size_t offset = text.size() - tail.size();
  const bool past_end =
      IsGiven(start) &&
      start->AsInteger() > Count(CountCharacters(text)).AsInteger();
  if (past_end || offset > head.size()) return {*needle, std::nullopt};
  return {*needle, head.substr(offset)};
}

template <Side kSide>
Value HasAffix(const Call& call) {
  const Search search = BindSearch(call);
  const auto matches = [&](const Value& value) {
    call.context.Step();
    const std::string_view affix = call.context.Scan(value.AsString());
    return search.window &&
           (kSide == Side::kLeft ? search.window->starts_with(affix)
                                 : search.window->ends_with(affix));
  };
  if (search.needle.TypeName() != "tuple") return matches(search.needle);
  return std::ranges::any_of(
      search.needle.As<const Sequence*>()->Contiguous(call.context), matches);
}

template <Side kFrom>
Value FindSubstring(const Call& call) {
  const Search search = BindSearch(call);
  const std::string_view needle = search.needle.AsString();
  if (!search.window) return -1;
  const std::string_view window = call.context.Scan(*search.window);
  const size_t at = kFrom == Side::kLeft
                        ? Find(window, needle)
                        : FindLast(call.context, window, needle);
  if (at == kAbsent) return -1;
  return Count(
      CountCharacters({call.self.AsString().data(), window.data() + at}));
}

template <Side kFrom>
Value IndexMethod(const Call& call) {
  const Value position = FindSubstring<kFrom>(call);
  if (position.AsInteger() < 0)
    Fail("'%s' did not find the substring", call.name);
  return position;
}

Value CountMethod(const Call& call) {
  const Search search = BindSearch(call);
  const std::string_view needle = search.needle.AsString();
  if (!search.window) return 0;
  const std::string_view window = call.context.Scan(*search.window);
  if (needle.empty()) return Count(CountCharacters(window) + 1);
  return Count(Split(call.context, window, needle, -1, Side::kLeft).size() - 1);
}

Value RemovePrefix(const Call& call) {
  const std::string_view text = call.SelfText();
  const std::string_view prefix = call.OnlyArgument().AsString();
  return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

Value RemoveSuffix(const Call& call) {
  const std::string_view text = call.SelfText();
  const std::string_view suffix = call.OnlyArgument().AsString();
  return text.substr(
      0, text.size() - (text.ends_with(suffix) ? suffix.size() : 0));
}

Value FormatMethod(const Call& call) {
  return BraceFormat(call.context, call.SelfText(), call.arguments);
}

// Whether some character is wanted and none is unwanted. With `kCaseOnly`,
// those that have no case are neither.
template <bool (*kWanted)(char32_t), bool kCaseOnly = false>
Value Consists(const Call& call) {
  call.TakeNoArguments();
  bool any = false;
  for (std::string_view rest = call.SelfText(); !rest.empty();) {
    const char32_t code = Decode(PopFront(rest));
    if (kCaseOnly && !IsCased(code)) continue;
    if (!kWanted(code)) return false;
    any = true;
  }
  return any;
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"capitalize", ChangeCase<Capitalize>},
    {"count", CountMethod},
    {"endswith", HasAffix<Side::kRight>},
    {"find", FindSubstring<Side::kLeft>},
    {"format", FormatMethod},
    {"index", IndexMethod<Side::kLeft>},
    {"isalnum", Consists<IsAlphanumeric>},
    {"isalpha", Consists<IsLetter>},
    {"isdecimal", Consists<IsDecimal>},
    {"isdigit", Consists<IsDigit>},
    {"islower", Consists<IsLowercase, true>},
    {"isspace", Consists<IsSpace>},
    {"isupper", Consists<IsUppercase, true>},
    {"join", JoinMethod},
    {"lower", ChangeCase<Lower>},
    {"lstrip", StripMethod<Side::kLeft>},
    {"partition", Partition<Side::kLeft>},
    {"removeprefix", RemovePrefix},
    {"removesuffix", RemoveSuffix},
    {"replace", ReplaceMethod},
    {"rfind", FindSubstring<Side::kRight>},
    {"rindex", IndexMethod<Side::kRight>},
    {"rpartition", Partition<Side::kRight>},
    {"rsplit", SplitMethod<Side::kRight>},
    {"rstrip", StripMethod<Side::kRight>},
    {"split", SplitMethod<Side::kLeft>},
    {"splitlines", SplitLinesMethod},
    {"startswith", HasAffix<Side::kLeft>},
    {"strip", StripMethod<Side::kBoth>},
    {"title", ChangeCase<Title>},
    {"upper", ChangeCase<Upper>},
});

}  // namespace

std::span<const Builtin> StringMethods() { return kMethods; }

}  // namespace lockstep::jinja
