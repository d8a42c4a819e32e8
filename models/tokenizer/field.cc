#include "models/tokenizer/field.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "core/status_macros.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

// Text passes from step to step by nested calls, so this bounds the stack.
constexpr size_t kMaxSteps = 64;

bool IsIndex(const JsonNode& node) {
  return node.kind == JsonNode::kNumber && node.number >= 0 &&
         node.number <= kMaxTokenId && node.number == std::trunc(node.number);
}

std::optional<Field::StringPair> AsMerge(const JsonNode& node) {
  if (node.kind == JsonNode::kString) {
    const std::string_view line = node.text;
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || space != line.rfind(' ')) return {};
    return {{line.substr(0, space), line.substr(space + 1)}};
  }
  const JsonNode* pair = node.first();
  if (node.kind == JsonNode::kList && node.next() - pair == 2 &&
      pair[0].kind == JsonNode::kString && pair[1].kind == JsonNode::kString) {
    return {{pair[0].text, pair[1].text}};
  }
  return {};
}

}  // namespace

absl::StatusOr<Field> Field::Parse(std::string_view json) {
  const auto tape = std::make_shared<JsonTape>();
  RETURN_IF_ERROR(tape->Parse(json));
  Field root({tape, &tape->root()}, "");
  if (!root.Is(JsonNode::kObject)) return Invalid("expected a JSON object");
  return root;
}

Field Field::operator[](std::string_view key) const {
  Field member(nullptr, path_.empty() ? "" : path_ + ".");
  member.path_ += key;
  if (!Is(JsonNode::kObject)) return member;
  for (const JsonNode* name = value_->first(); name != value_->next();
       name = name->next()->next()) {
    if (name->text == key) member.value_ = {value_, name->next()};
  }
  return member;
}

Field Field::Element(const JsonNode* node, size_t index) const {
  return {{value_, node}, absl::StrFormat("%s[%d]", path_, index)};
}

bool Field::Is(JsonNode::Kind kind) const {
  return value_ != nullptr && value_->kind == kind;
}

bool Field::present() const {
  return value_ != nullptr && !Is(JsonNode::kNull);
}

absl::StatusOr<bool> Field::Bool(std::optional<bool> if_absent) const {
  if (!present() && if_absent.has_value()) return *if_absent;
  if (!Is(JsonNode::kBool)) return Expected("true or false");
  return value_->number != 0;
}

absl::StatusOr<double> Field::Number(std::optional<double> if_absent) const {
  if (!present() && if_absent) return *if_absent;
  if (!Is(JsonNode::kNumber)) return Expected("a number");
  return value_->number;
}

absl::StatusOr<std::string_view> Field::String(
    std::optional<std::string_view> if_absent) const {
  if (!present() && if_absent) return *if_absent;
  if (!Is(JsonNode::kString)) return Expected("a string");
  return value_->text;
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
  return static_cast<int>(value_->number);
}

absl::StatusOr<std::vector<Field>> Field::List() const {
  if (!Is(JsonNode::kList)) return Expected("a list");
  std::vector<Field> elements;
  for (const JsonNode* node = value_->first(); node != value_->next();
       node = node->next()) {
    elements.push_back(Element(node, elements.size()));
  }
  return elements;
}

absl::StatusOr<std::vector<std::pair<std::string_view, TokenId>>> Field::IdMap()
    const {
  if (!Is(JsonNode::kObject)) return Expected("an object");
  std::vector<std::pair<std::string_view, TokenId>> entries;
  entries.reserve(value_->extent / 2);
  for (const JsonNode* name = value_->first(); name != value_->next();
       name = name->next()->next()) {
    if (!IsIndex(*name->next())) {
      return Wrong(
          absl::StrFormat("the id of %s is not an integer from 0 to %d",
                          Quoted(name->text), kMaxTokenId));
    }
    entries.emplace_back(name->text,
                         static_cast<TokenId>(name->next()->number));
  }
  return entries;
}

absl::StatusOr<std::vector<std::pair<std::string_view, double>>>
Field::ScoredTokens() const {
  if (!Is(JsonNode::kList)) return Expected("a list");
  std::vector<std::pair<std::string_view, double>> tokens;
  for (const JsonNode* node = value_->first(); node != value_->next();
       node = node->next()) {
    const JsonNode* pair = node->first();
    if (node->kind != JsonNode::kList || node->next() - pair != 2 ||
        pair[0].kind != JsonNode::kString ||
        pair[1].kind != JsonNode::kNumber) {
      return Element(node, tokens.size()).Expected(R"(["token", score])");
    }
    if (tokens.size() > kMaxTokenId) {
      return Wrong(absl::StrFormat("more than %d tokens", kMaxTokenId + 1));
    }
    tokens.emplace_back(pair[0].text, pair[1].number);
  }
  return tokens;
}

absl::StatusOr<std::vector<Field::StringPair>> Field::Merges() const {
  if (!Is(JsonNode::kList)) return Expected("a list");
  std::vector<StringPair> merges;
  size_t index = 0;
  for (const JsonNode* node = value_->first(); node != value_->next();
       node = node->next(), ++index) {
    // Some files keep the first line of the merges.txt that they came from.
    if (node->text.starts_with("#version")) continue;
    const std::optional<StringPair> merge = AsMerge(*node);
    if (!merge) return Element(node, index).Expected(R"("a b" or ["a", "b"])");
    merges.push_back(*merge);
  }
  return merges;
}

absl::StatusOr<std::vector<Field>> Field::Steps(
    std::string_view sequence_key) const {
  std::vector<Field> steps;
  if (!present()) return steps;
  if (!Is(JsonNode::kObject)) return Expected("an object");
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

absl::Status CheckTokenLength(std::string_view token, const Field& field) {
  if (token.size() <= kMaxTokenBytes) return absl::OkStatus();
  return field.Wrong(absl::StrFormat("longer than the limit of %d bytes: %s",
                                     kMaxTokenBytes, Quoted(token)));
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  size_t end = 0;
  while (end < text.size() && end < kMaxBytes) end += CharAt(text, end).size;
  return absl::StrFormat("\"%s%s\"", absl::Utf8SafeCEscape({text.data(), end}),
                         end < text.size() ? "..." : "");
}

}  // namespace lockstep::tokenization
