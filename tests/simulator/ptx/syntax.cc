#include "tests/simulator/ptx/syntax.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

namespace lockstep::simulator {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool IsWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || IsDigit(c) ||
         c == '_' || c == '%' || c == '$' || c == '.';
}

size_t TokenLength(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == '"') return std::min(text.find('"', 1), text.size() - 1) + 1;
  size_t length = 0;
  while (length < text.size()) {
    if (IsWordCharacter(text[length])) {
      ++length;
    } else if (text.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return std::max<size_t>(length, 1);
}

template <typename T, typename... Base>
bool ReadAll(std::string_view digits, T& value, Base... base) {
  const char* const end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base...);
  return result.ec == std::errc() && result.ptr == end;
}

bool ReadInteger(std::string_view word, uint64_t& value) {
  if (word.ends_with('U')) word.remove_suffix(1);
  if (word.starts_with("0x") || word.starts_with("0X")) {
    return ReadAll(word.substr(2), value, 16);
  }
  return ReadAll(word, value, word.starts_with('0') ? 8 : 10);
}

}  // namespace

std::optional<Type> Type::Named(std::string_view name) {
  using enum Kind;
  static constexpr auto kTypes = std::to_array<Type>({
      {"b8", kBits, 8},        {"b16", kBits, 16},     {"b32", kBits, 32},
      {"b64", kBits, 64},      {"u8", kUnsigned, 8},   {"u16", kUnsigned, 16},
      {"u32", kUnsigned, 32},  {"u64", kUnsigned, 64}, {"s8", kSigned, 8},
      {"s16", kSigned, 16},    {"s32", kSigned, 32},   {"s64", kSigned, 64},
      {"f32", kFloat, 32},     {"f64", kFloat, 64},    {"f16", kHalf, 16},
      {"f16x2", kHalf, 32},    {"bf16", kBfloat, 16},  {"bf16x2", kBfloat, 32},
      {"pred", kPredicate, 1},
  });
  for (const Type& type : kTypes) {
    if (type.name == name) return type;
  }
  return std::nullopt;
}

void Parser::SkipSpace() {
  while (!rest_.empty()) {
    if (rest_[0] <= ' ') {
      rest_.remove_prefix(1);
    } else if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (rest_.starts_with("/*")) {
      rest_.remove_prefix(std::min(rest_.find("*/"), rest_.size() - 2) + 2);
    } else {
      return;
    }
  }
}

std::string_view Parser::Next() {
  SkipSpace();
  const std::string_view next = rest_.substr(0, TokenLength(rest_));
  rest_.remove_prefix(next.size());
  return std::exchange(token_, next);
}

bool Parser::Accept(std::string_view expected) {
  if (token_ != expected) return false;
  Next();
  return true;
}

void Parser::Expect(std::string_view expected) {
  if (Accept(expected)) return;
  Fail(std::string(expected).append(" was expected, not ").append(token_));
}

void Parser::SkipPast(std::string_view last) {
  while (!token_.empty() && token_ != last) Next();
  Expect(last);
}

std::string_view Parser::SkipBlock() {
  const char* const start = token_.data();
  std::string_view last = token_;
  Expect("{");
  for (int depth = 1; depth > 0;) {
    last = Next();
    if (last == "{") ++depth;
    if (last == "}") --depth;
    if (last.empty()) {
      Fail("a block does not end");
      return {};
    }
  }
  return {start, last.data() + last.size()};
}

void Parser::Fail(std::string_view problem) {
  if (error_.empty()) error_ = problem;
  rest_ = token_ = rest_.substr(rest_.size());
}

uint64_t Parser::ParseInteger() {
  const Operand literal = ParseLiteral();
  if (literal.kind != Operand::Kind::kInteger) Fail("an integer was expected");
  return literal.value;
}

Operand Parser::ParseLiteral() {
  const bool negative = Accept("-");
  const std::string_view word = Next();
  Operand literal = {.kind = Operand::Kind::kInteger};
  bool valid = false;
  if (word.starts_with("0f") || word.starts_with("0F")) {
    literal.kind = Operand::Kind::kSingle;
    valid = !negative && ReadAll(word.substr(2), literal.value, 16);
  } else if (word.starts_with("0d") || word.starts_with("0D")) {
    literal.kind = Operand::Kind::kDouble;
    valid = !negative && ReadAll(word.substr(2), literal.value, 16);
  } else if (word.find('.') != std::string_view::npos) {
    double value = 0;
    valid = ReadAll(word, value);
    literal.kind = Operand::Kind::kDouble;
    literal.value = std::bit_cast<uint64_t>(negative ? -value : value);
  } else {
    valid = ReadInteger(word, literal.value);
    if (negative) literal.value = -literal.value;
  }
  if (!valid) Fail(std::string("a number was expected, not ").append(word));
  return literal;
}

Declaration Parser::ParseDeclaration() {
  Declaration declaration;
  std::optional<Type> type;
  while (token_.starts_with('.')) {
    // Words may be joined, as in ".reg.b32".
    const size_t length = std::min(token_.find('.', 1), token_.size());
    const std::string_view word = token_.substr(1, length - 1);
    token_.remove_prefix(length);
    if (token_.empty()) Next();
    if (declaration.space.empty()) {
      declaration.space = word;
    } else if (word == "align") {
      declaration.alignment = ParseInteger();
    } else if (!type.has_value() && Type::Named(word).has_value()) {
      type = Type::Named(word);
    } else {
      Fail(std::string("a declaration has the unknown word .").append(word));
    }
  }
  if (!type.has_value()) Fail("a declaration has no type");
  declaration.type = type.value_or(Type());
  declaration.alignment =
      std::max(declaration.alignment, declaration.type.bits / 8);
  ParseDeclarator(declaration);
  return declaration;
}

void Parser::ParseDeclarator(Declaration& declaration) {
  declaration.name = Next();
  declaration.count = 1;
  declaration.numbered = Accept("<");
  if (declaration.numbered) {
    declaration.count = ParseInteger();
    Expect(">");
  } else if (Accept("[")) {
    declaration.count = token_ == "]" ? 0 : ParseInteger();
    Expect("]");
  }
  if (!Accept("=")) return;
  const bool list = Accept("{");
  do {
    declaration.initial_values.push_back(ParseLiteral().value);
  } while (list && Accept(","));
  if (list) Expect("}");
}

Operand Parser::ParseTerm() {
  if (token_.empty() || token_ == "-" || IsDigit(token_[0])) {
    return ParseLiteral();
  }
  Operand term = {.negated = Accept("!")};
  term.name = Next();
  if (Accept("+")) term.value = ParseInteger();
  return term;
}

Operand Parser::ParseOperand() {
  if (Accept("[")) {
    Operand address = ParseTerm();
    address.kind = Operand::Kind::kAddress;
    Expect("]");
    return address;
  }
  Operand list = {.kind = Operand::Kind::kList};
  const bool braced = Accept("{");
  Operand first = ParseTerm();
  if (!braced && token_ != "|") return first;
  list.elements.push_back(std::move(first));
  while (Accept(braced ? "," : "|")) list.elements.push_back(ParseTerm());
  if (braced) Expect("}");
  return list;
}

bool Parser::AtLabel() const { return rest_.starts_with(':'); }

Statement Parser::ParseStatement() {
  Statement statement;
  const char* const start = token_.data();
  if (Accept("@")) statement.guard = ParseTerm();
  std::string_view word = Next();
  statement.opcode = word.substr(0, word.find('.'));
  for (word.remove_prefix(statement.opcode.size()); !word.empty();) {
    statement.modifiers.push_back(word.substr(1, word.find('.', 1) - 1));
    word.remove_prefix(statement.modifiers.back().size() + 1);
  }
  if (statement.opcode == "call") Fail("calls are not simulated");
  if (token_ != ";") {
    do {
      statement.operands.push_back(ParseOperand());
    } while (Accept(","));
  }
  statement.text = {start, token_.data()};
  Expect(";");
  return statement;
}

}  // namespace lockstep::simulator
