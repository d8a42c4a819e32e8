#include "services/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace lockstep::jinja {
namespace {

using Kind = Expression::Kind;

// From the loosest to the tightest.
enum class Precedence {
  kOr,
  kAnd,
  kNot,
  kComparison,
  kSum,
  kConcat,
  kProduct,
  kPower,
  kUnary
};

struct Infix {
  std::string_view word;
  Precedence precedence;
  Kind kind;
  Operator op = Operator::kAdd;  // Unused by `and` and `or`.
};

constexpr auto kInfixes = std::to_array<Infix>({
    {"or", Precedence::kOr, Kind::kOr},
    {"and", Precedence::kAnd, Kind::kAnd},
    {"==", Precedence::kComparison, Kind::kComparison, Operator::kEqual},
    {"!=", Precedence::kComparison, Kind::kComparison, Operator::kNotEqual},
    {"<", Precedence::kComparison, Kind::kComparison, Operator::kLess},
    {"<=", Precedence::kComparison, Kind::kComparison, Operator::kLessOrEqual},
    {">", Precedence::kComparison, Kind::kComparison, Operator::kGreater},
    {">=", Precedence::kComparison, Kind::kComparison,
     Operator::kGreaterOrEqual},
    {"in", Precedence::kComparison, Kind::kComparison, Operator::kIn},
    {"not", Precedence::kComparison, Kind::kComparison, Operator::kNotIn},
    {"+", Precedence::kSum, Kind::kBinary, Operator::kAdd},
    {"-", Precedence::kSum, Kind::kBinary, Operator::kSubtract},
    {"~", Precedence::kConcat, Kind::kBinary, Operator::kConcat},
    {"*", Precedence::kProduct, Kind::kBinary, Operator::kMultiply},
    {"/", Precedence::kProduct, Kind::kBinary, Operator::kDivide},
    {"//", Precedence::kProduct, Kind::kBinary, Operator::kFloorDivide},
    {"%", Precedence::kProduct, Kind::kBinary, Operator::kModulo},
    {"**", Precedence::kPower, Kind::kBinary, Operator::kPower},
});

void AddOperand(Expression& parent, Expression&& operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    FailAt(parent.line, "an expression chains more than %d operations",
           kMaxExpressionHeight);
  }
  parent.operands.push_back(std::move(operand));
}

// Replaces `node` with a new one that has it as first operand.
void Wrap(Expression& node, Kind kind, int line, std::string_view text = "") {
  Expression parent = MakeLeaf(kind, line, text);
  AddOperand(parent, std::move(node));
  node = std::move(parent);
}

// Parses items, with commas between and perhaps one after, up to `close`.
template <typename ParseItem>
void ParseUntil(TokenStream& tokens, std::string_view close,
                const ParseItem& parse_item) {
  while (!tokens.At(close)) {
    parse_item();
    if (!tokens.Accept(",")) break;
  }
  tokens.Expect(close);
}

// An item, or a tuple of them if a comma follows it.
template <typename ParseItem>
Expression ParseBareTuple(TokenStream& tokens, const ParseItem& parse_item) {
  Expression node = parse_item();
  if (!tokens.At(",")) return node;
  Wrap(node, Kind::kTuple, tokens.line());
  while (tokens.Accept(",") && !tokens.At(")") &&
         !tokens.At(Token::Kind::kBlockEnd) &&
         !tokens.At(Token::Kind::kOutputEnd)) {
    AddOperand(node, parse_item());
  }
  return node;
}

template <typename Number, typename... Base>
Value ReadNumber(const Token& token, std::string_view digits, Base... base) {
  Number number = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] =
      std::from_chars(digits.data(), end, number, base...);
  if (stop != end || error != std::errc()) {
    FailAt(token.line, "the number %.100s is not supported", token.text);
  }
  return number;
}

Value ReadInteger(const Token& token) {
  const std::string_view text = token.text;
  if (!text.starts_with('0') ||
      text.find_first_not_of('0') == std::string_view::npos) {
    return ReadNumber<int64_t>(token, text);
  }
  const size_t prefix = std::string_view("bBoOxX").find(text[1]);
  if (prefix == std::string_view::npos)
    FailAt(token.line, "an integer cannot start with 0");
  constexpr std::array kBases = {2, 8, 16};
  return ReadNumber<int64_t>(token, text.substr(2), kBases[prefix / 2]);
}

Expression ParseAtom(TokenStream& tokens) {
  if (tokens.At(Token::Kind::kInteger))
    return MakeConstant(ReadInteger(tokens.Next()));
  if (tokens.At(Token::Kind::kFloat)) {
    const Token& token = tokens.Next();
    return MakeConstant(ReadNumber<double>(token, token.text));
  }
  if (tokens.At(Token::Kind::kString)) {
    Expression node = MakeLeaf(Kind::kString, tokens.line(), "");
    while (tokens.At(Token::Kind::kString)) node.text += tokens.Next().text;
    return node;
  }
  const int line = tokens.line();
  const std::string& name = tokens.Expect(Token::Kind::kName, "an expression");
  if (name == "true" || name == "True") return MakeConstant(true);
  if (name == "false" || name == "False") return MakeConstant(false);
  if (name == "none" || name == "None") return MakeConstant(None{});
  return MakeLeaf(Kind::kName, line, name);
}

Expression ParsePrimary(TokenStream& tokens) {
  Expression node = MakeLeaf(Kind::kTuple, tokens.line(), "");
  if (tokens.Accept("(")) {
    if (!tokens.At(")")) node = ParseTuple(tokens, Conditionals::kAllowed);
    tokens.Expect(")");
  } else if (tokens.Accept("[")) {
    node.kind = Kind::kList;
    ParseUntil(tokens, "]", [&] { AddOperand(node, ParseExpression(tokens)); });
  } else if (tokens.Accept("{")) {
    node.kind = Kind::kDict;
    ParseUntil(tokens, "}", [&] {
      AddOperand(node, ParseExpression(tokens));
      tokens.Expect(":");
      AddOperand(node, ParseExpression(tokens));
    });
  } else {
    node = ParseAtom(tokens);
  }
  return node;
}

// Adds the arguments that follow "(" to `call`.
void ParseArguments(TokenStream& tokens, Expression& call) {
  ParseUntil(tokens, ")", [&] {
    const int line = tokens.line();
    if (tokens.At("*") || tokens.At("**"))
      FailAt(line, "unpacking arguments is not supported");
    std::string_view keyword;
    if (tokens.At("=", 1)) {
      keyword = tokens.ExpectName();
      tokens.Next();
    } else if (call.operands.back().kind == Kind::kKeyword) {
      tokens.FailExpecting("a keyword argument");
    }
    Expression argument = ParseExpression(tokens);
    if (!keyword.empty()) Wrap(argument, Kind::kKeyword, line, keyword);
    AddOperand(call, std::move(argument));
  });
}

// Applies what follows "[" to `node`.
void ParseSubscript(TokenStream& tokens, Expression& node) {
  const auto add_part = [&] {
    const bool absent =
        tokens.At(":") || (node.kind == Kind::kSlice && tokens.At("]"));
    AddOperand(node, absent ? MakeConstant(None{}) : ParseExpression(tokens));
  };
  Wrap(node, Kind::kItem, tokens.line());
  add_part();
  if (tokens.Accept(":")) {
    node.kind = Kind::kSlice;
    add_part();
    if (!tokens.At("]")) tokens.Expect(":");
    add_part();
  }
  tokens.Expect("]");
}

void ParsePostfixes(TokenStream& tokens, Expression& node) {
  while (true) {
    const int line = tokens.line();
    if (tokens.Accept("[")) {
      ParseSubscript(tokens, node);
    } else if (tokens.Accept("(")) {
      Wrap(node, Kind::kCall, line);
      ParseArguments(tokens, node);
    } else if (!tokens.Accept(".")) {
      return;
    } else if (tokens.At(Token::Kind::kInteger)) {
      Wrap(node, Kind::kItem, line);
      AddOperand(node, ParseAtom(tokens));
    } else {
      Wrap(node, Kind::kAttribute, line, tokens.ExpectName());
    }
  }
}

// A sign binds tighter than a filter: `-1 | abs` is 1.
Expression ParseSigned(TokenStream& tokens) {
  const int line = tokens.line();
  const bool minus = tokens.Accept("-");
  if (minus || tokens.Accept("+")) {
    const TokenStream::Nested nested(tokens);
    Expression node = ParseSigned(tokens);
    Wrap(node, minus ? Kind::kNegate : Kind::kPlus, line);
    return node;
  }
  Expression node = ParsePrimary(tokens);
  ParsePostfixes(tokens, node);
  return node;
}

// Whether a test's argument follows without brackets, as in `is divisibleby 3`.
bool AtBareArgument(const TokenStream& tokens) {
  if (tokens.At(Token::Kind::kName))
    return !tokens.At("else") && !tokens.At("or") && !tokens.At("and");
  return tokens.At(Token::Kind::kString) || tokens.At(Token::Kind::kInteger) ||
         tokens.At(Token::Kind::kFloat) || tokens.At("[") || tokens.At("{");
}

// Applies what follows "is" to `node`.
void ParseTest(TokenStream& tokens, Expression& node) {
  const int line = tokens.line();
  const bool negated = tokens.Accept("not");
  Wrap(node, Kind::kTest, line, tokens.ExpectName());
  if (tokens.Accept("(")) {
    ParseArguments(tokens, node);
  } else if (AtBareArgument(tokens)) {
    AddOperand(node, ParseSigned(tokens));
  }
  if (negated) Wrap(node, Kind::kNot, line);
}

Expression ParseOperators(TokenStream& tokens, Precedence least);

Expression ParseOperand(TokenStream& tokens, Precedence least) {
  const int line = tokens.line();
  if (least <= Precedence::kNot && tokens.Accept("not")) {
    const TokenStream::Nested nested(tokens);
    Expression node = ParseOperators(tokens, Precedence::kNot);
    Wrap(node, Kind::kNot, line);
    return node;
  }
  Expression node = ParseSigned(tokens);
  while (tokens.At("|") || tokens.At("is")) {
    if (tokens.Next().text == "is") {
      ParseTest(tokens, node);
    } else {
      node = ParseFilter(tokens, std::move(node));
    }
  }
  return node;
}

// Parses operators of precedence `least` or tighter. All group to the left.
Expression ParseOperators(TokenStream& tokens, Precedence least) {
  Expression node = ParseOperand(tokens, least);
  bool after_comparison = false;
  while (true) {
    const auto* infix = std::ranges::find_if(
        kInfixes, [&](const Infix& entry) { return tokens.At(entry.word); });
    if (infix == kInfixes.end() || infix->precedence < least) return node;
    const int line = tokens.Next().line;
    if (infix->op == Operator::kNotIn) tokens.Expect("in");
    const bool comparison = infix->kind == Kind::kComparison;
    if (!comparison || !after_comparison) Wrap(node, infix->kind, line);
    after_comparison = comparison;
    node.operators.push_back(infix->op);
    const auto tighter =
        static_cast<Precedence>(static_cast<int>(infix->precedence) + 1);
    const TokenStream::Nested nested(tokens);
    AddOperand(node, ParseOperators(tokens, tighter));
  }
}

}  // namespace

Expression ParseExpression(TokenStream& tokens) {
  const TokenStream::Nested nested(tokens);
  Expression node = ParseOperators(tokens, Precedence::kOr);
  while (tokens.At("if")) {
    Wrap(node, Kind::kConditional, tokens.Next().line);
    AddOperand(node, ParseOperators(tokens, Precedence::kOr));
    AddOperand(node, tokens.Accept("else")
                         ? ParseExpression(tokens)
                         : MakeConstant(Undefined{"an 'if' without 'else'"}));
  }
  return node;
}

Expression ParseTuple(TokenStream& tokens, Conditionals conditionals) {
  return ParseBareTuple(tokens, [&] {
    return conditionals == Conditionals::kAllowed
               ? ParseExpression(tokens)
               : ParseOperators(tokens, Precedence::kOr);
  });
}

Expression ParseTarget(TokenStream& tokens) {
  const TokenStream::Nested nested(tokens);
  return ParseBareTuple(tokens, [&] {
    if (tokens.Accept("(")) {
      Expression inner = ParseTarget(tokens);
      tokens.Expect(")");
      return inner;
    }
    Expression node = ParseAtom(tokens);
    if (node.kind != Kind::kName)
      FailAt(tokens.line(), "cannot assign to a constant");
    if (tokens.Accept("."))
      Wrap(node, Kind::kAttribute, node.line, tokens.ExpectName());
    return node;
  });
}

Expression ParseFilter(TokenStream& tokens, Expression subject) {
  const int line = tokens.line();
  Wrap(subject, Kind::kFilter, line, tokens.ExpectName());
  if (tokens.Accept("(")) ParseArguments(tokens, subject);
  return subject;
}

Expression MakeLeaf(Kind kind, int line, std::string_view text) {
  return {.kind = kind, .line = line, .text = std::string(text)};
}

Expression MakeConstant(const Value& value) {
  return {.kind = Kind::kConstant, .constant = value};
}

}  // namespace lockstep::jinja
