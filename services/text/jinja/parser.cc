#include "services/text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "services/text/jinja/expression_parser.h"
#include "services/text/jinja/scoping.h"
#include "services/text/jinja/token_stream.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

using Kind = Expression::Kind;

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(Tokenize(source)) {}

  // Parses up to a tag that starts with one of `ends`, and stops at that word.
  // Without `ends`, parses the whole template.
  Block ParseBlock(std::initializer_list<std::string_view> ends) {
    const TokenStream::Nested nested(tokens_);
    Block block;
    while (!tokens_.At(Token::Kind::kEnd)) {
      const Token& token = tokens_.Next();
      const auto at = [&](std::string_view word) { return tokens_.At(word); };
      if (token.kind == Token::Kind::kBlockBegin &&
          std::ranges::any_of(ends, at))
        return block;
      Statement& statement = block.statements.emplace_back();
      statement.line = token.line;
      if (token.kind == Token::Kind::kBlockBegin) {
        ParseTag(statement);
        tokens_.Expect(Token::Kind::kBlockEnd, "'%}'");
      } else {
        statement.node.emplace<Print>(ParsePrint(token));
      }
    }
    if (ends.size() > 0)
      FailAt(tokens_.line(), "the template ends before '%s'", *ends.begin());
    return block;
  }

 private:
  Print ParsePrint(const Token& first) {
    if (first.kind == Token::Kind::kText)
      return {MakeLeaf(Kind::kString, first.line, first.text)};
    Print print = {ParseTuple(tokens_, Conditionals::kAllowed)};
    tokens_.Expect(Token::Kind::kOutputEnd, "'}}'");
    return print;
  }

  // Nodes are filled in place, which keeps the frames of this recursion small.
  void ParseTag(Statement& statement) {
    auto& node = statement.node;
    const std::string& tag = tokens_.ExpectName();
    if (tag == "if") {
      ParseIf(node.emplace<If>());
    } else if (tag == "for") {
      ParseFor(node.emplace<For>());
    } else if (tag == "set") {
      ParseSet(statement);
    } else if (tag == "macro") {
      ParseMacro(node.emplace<Macro>());
    } else if (tag == "with") {
      ParseWith(node.emplace<With>());
    } else if (tag == "filter") {
      ParseCapture(node.emplace<Capture>(),
                   ParseFilter(tokens_, CapturedText()), "endfilter");
    } else if (tag == "generation") {
      // It marks text for training, and renders as its body.
      auto& capture = node.emplace<Capture>();
      capture.value = CapturedText();
      capture.body = ParseFunctionBody("endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) FailAt(statement.line, "'%s' is outside a loop", tag);
      node = tag == "break" ? Flow::kBreak : Flow::kContinue;
    } else {
      FailAt(statement.line, "the tag '%.100s' is misplaced or not supported",
             tag);
    }
  }

  // Ends the current tag, and parses the block after it.
  Block ParseBody(std::initializer_list<std::string_view> ends) {
    tokens_.Accept(":");
    tokens_.Expect(Token::Kind::kBlockEnd, "'%}'");
    return ParseBlock(ends);
  }

  Block ParseLastBody(std::string_view end) {
    Block body = ParseBody({end});
    tokens_.Next();
    return body;
  }

  // A body that `break` cannot leave.
  Block ParseFunctionBody(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Block body = ParseLastBody(end);
    in_loop_ = was_in_loop;
    return body;
  }

  void ParseIf(If& node) {
    for (std::string_view word = "if"; word != "endif";
         word = tokens_.Next().text) {
      If::Branch& branch = node.branches.emplace_back();
      if (word == "else") {
        branch.condition = MakeConstant(true);
        branch.body = ParseBody({"endif"});
      } else {
        branch.condition = ParseTuple(tokens_, Conditionals::kExcluded);
        branch.body = ParseBody({"endif", "elif", "else"});
      }
    }
  }

  void ParseFor(For& node) {
    node.target = ParseTarget(tokens_);
    tokens_.Expect("in");
    node.source = ParseTuple(tokens_, Conditionals::kExcluded);
    if (tokens_.Accept("if")) node.condition = ParseExpression(tokens_);
    if (tokens_.At("recursive"))
      FailAt(tokens_.line(), "a recursive loop is not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = ParseBody({"endfor", "else"});
    in_loop_ = was_in_loop;
    if (tokens_.Next().text == "else") node.otherwise = ParseLastBody("endfor");
  }

  void ParseSet(Statement& statement) {
    Expression target = ParseTarget(tokens_);
    if (tokens_.Accept("=")) {
      statement.node =
          Set{std::move(target), ParseTuple(tokens_, Conditionals::kAllowed)};
      return;
    }
    auto& capture = statement.node.emplace<Capture>();
    capture.target = std::move(target);
    ParseCapture(capture, CapturedText(), "endset");
  }

  Expression CapturedText() const {
    return MakeLeaf(Kind::kName, tokens_.line(), kCapturedText);
  }

  void ParseCapture(Capture& node, Expression value, std::string_view end) {
    while (tokens_.Accept("|")) value = ParseFilter(tokens_, std::move(value));
    node.value = std::move(value);
    node.body = ParseLastBody(end);
  }

  void ParseWith(With& node) {
    while (!tokens_.At(Token::Kind::kBlockEnd)) {
      if (!node.assignments.empty()) tokens_.Expect(",");
      Set& assignment = node.assignments.emplace_back();
      assignment.target = ParseTarget(tokens_);
      tokens_.Expect("=");
      assignment.value = ParseExpression(tokens_);
    }
    node.body = ParseLastBody("endwith");
  }

  void ParseMacro(Macro& node) {
    node.name = tokens_.ExpectName();
    tokens_.Expect("(");
    while (!tokens_.Accept(")")) {
      if (!node.parameters.empty()) tokens_.Expect(",");
      node.parameters.push_back(tokens_.ExpectName());
      if (tokens_.Accept("=")) {
        node.defaults.push_back(ParseExpression(tokens_));
      } else if (!node.defaults.empty()) {
        tokens_.FailExpecting("a default");
      }
    }
    node.body = ParseFunctionBody("endmacro");
  }

  TokenStream tokens_;
  bool in_loop_ = false;
};

// Other bytes would reach the prompt, where the fault would seem the client's.
void CheckEncoding(std::string_view source) {
  int line = 1;
  while (!source.empty()) {
    const std::string_view character = PopFront(source);
    // Stray continuation bytes are taken for part of the character before them.
    if (character.front() == '\n') ++line;
    if (Encode(Decode(character)) != character) {
      FailAt(line, "the template is not valid UTF-8; save it as UTF-8");
    }
  }
}

}  // namespace

Block Parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    FailAt(1, "the template is longer than %d bytes", kMaxSourceBytes);
  }
  CheckEncoding(source);
  Block root = Parser(source).ParseBlock({});
  ResolveScopes(root);
  return root;
}

}  // namespace lockstep::jinja
