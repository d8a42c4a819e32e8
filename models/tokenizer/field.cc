#include "models/tokenizer/field.h"

#include "absl/strings/escaping.h"
#include "core/json.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"
#include "nlohmann/json.hpp"

namespace lockstep::tokenization {
namespace {

using nlohmann::json;

// Text passes from step to step by nested calls, so this bounds the stack.
constexpr size_t kMaxSteps = 64;

bool IsIndex(const json& value) {
  return value.is_number_unsigned() && value.get<uint64_t>() <= kMaxTokenId;
}

std::string_view View(const json& string) {
  return string.get_ref<const std::string&>();
}

std::optional<Field::StringPair> AsMerge(const json& value) {
  if (value.is_string()) {
    const std::string_view line = View(value);
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || space != line.rfind(' ')) return {};
    return {{line.substr(0, space), line.substr(space + 1)}};
  }
  if (value.is_array() && value.size() == 2 && value[0].is_string() &&
      value[1].is_string()) {
    return {{View(value[0]), View(value[1])}};
  }
  return {};
}

}  // namespace

absl::StatusOr<Field> Field::Parse(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  ASSIGN_OR_RETURN(json root, ParseJson(text));
  if (!root.is_object()) return Invalid("expected a JSON object");
  return Field(std::make_shared<const json>(std::move(root)), "");
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? "" : path_ + ".";
  path += key;
  if (!present() || !value_->contains(key)) return {nullptr, std::move(path)};
  return {{value_, &*value_->find(key)}, std::move(path)};
}

Field Field::Element(size_t index) const {
  return {{value_, &(*value_)[index]}, absl::StrFormat("%s[%d]", path_, index)};
}

bool Field::present() const { return value_ != nullptr && !value_->is_null(); }

absl::StatusOr<bool> Field::Bool(std::optional<bool> if_absent) const {
  if (!present() && if_absent.has_value()) return *if_absent;
  if (!present() || !value_->is_boolean()) return Expected("true or false");
  return value_->get<bool>();
}

absl::StatusOr<double> Field::Number(std::optional<double> if_absent) const {
  if (!present() && if_absent) return *if_absent;
  if (!present() || !value_->is_number()) return Expected("a number");
  return value_->get<double>();
}

absl::StatusOr<std::string_view> Field::String(
    std::optional<std::string_view> if_absent) const {
  if (!present() && if_absent) return *if_absent;
  if (!present() || !value_->is_string()) return Expected("a string");
  return View(*value_);
}

absl::StatusOr<std::string_view> Field::Character() const {
  ASSIGN_OR_RETURN(const std::string_view text, String());
  if (text.empty() || CharAt(text, 0).size != text.size()) {
    return Expected("one character");
  }
  return text;
}

absl::StatusOr<int> Field::Index() const {
  if (!present() || !IsIndex(*value_)) {
    return Expected(absl::StrFormat("an integer from 0 to %d", kMaxTokenId));
  }
  return value_->get<int>();
}

absl::StatusOr<std::vector<Field>> Field::List() const {
  if (!present() || !value_->is_array()) return Expected("a list");
  std::vector<Field> elements;
  elements.reserve(value_->size());
  for (size_t i = 0; i < value_->size(); ++i) elements.push_back(Element(i));
  return elements;
}

absl::StatusOr<std::vector<std::pair<std::string_view, TokenId>>> Field::IdMap()
    const {
  if (!present() || !value_->is_object()) return Expected("an object");
  std::vector<std::pair<std::string_view, TokenId>> entries;
  entries.reserve(value_->size());
  for (const auto& [key, id] : value_->get_ref<const json::object_t&>()) {
    if (!IsIndex(id)) {
      return Wrong(
          absl::StrFormat("the id of %s is not an integer from 0 to %d",
                          Quoted(key), kMaxTokenId));
    }
    entries.emplace_back(key, id.get<TokenId>());
  }
  return entries;
}

absl::StatusOr<std::vector<Field::StringPair>> Field::Merges() const {
  if (!present() || !value_->is_array()) return Expected("a list");
  std::vector<StringPair> merges;
  merges.reserve(value_->size());
  for (size_t i = 0; i < value_->size(); ++i) {
    const json& entry = (*value_)[i];
    // Some files keep the first line of the merges.txt that they came from.
    if (entry.is_string() && View(entry).starts_with("#version")) continue;
    const std::optional<StringPair> merge = AsMerge(entry);
    if (!merge) return Element(i).Expected(R"("a b" or ["a", "b"])");
    merges.push_back(*merge);
  }
  return merges;
}

absl::StatusOr<std::vector<Field>> Field::Steps(
    std::string_view sequence_key) const {
  std::vector<Field> steps;
  if (!present()) return steps;
  if (!value_->is_object()) return Expected("an object");
  const Field list = (*this)[sequence_key];
  ASSIGN_OR_RETURN(const std::string_view type,
                   (*this)["type"].String(list.present() ? "Sequence" : ""));
  if (type != "Sequence") return std::vector<Field>{*this};

  ASSIGN_OR_RETURN(const std::vector<Field> elements, list.List());
  for (const Field& element : elements) {
    ASSIGN_OR_RETURN(const std::vector<Field> inner,
                     element.Steps(sequence_key));
    steps.insert(steps.end(), inner.begin(), inner.end());
    if (steps.size() > kMaxSteps) {
      return Wrong(absl::StrFormat("more than %d steps", kMaxSteps));
    }
  }
  return steps;
}

absl::Status Field::Wrong(std::string_view problem) const {
  return Invalid("%s: %s", path_, problem);
}

absl::Status Field::Unsupported(std::string_view what,
                                std::string_view supported) const {
  return Error(absl::StatusCode::kUnimplemented,
               "%s: %s is not supported; Lockstep reads %s", path_, what,
               supported);
}

absl::Status Field::Expected(std::string_view kind) const {
  return Invalid("%s: %sexpected %s", path_, present() ? "" : "missing; ",
                 kind);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  size_t end = 0;
  while (end < text.size() && end < kMaxBytes) end += CharAt(text, end).size;
  return absl::StrFormat("\"%s%s\"", absl::Utf8SafeCEscape({text.data(), end}),
                         end < text.size() ? "..." : "");
}

}  // namespace lockstep::tokenization
