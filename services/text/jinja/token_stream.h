#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_TOKEN_STREAM_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_TOKEN_STREAM_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "services/text/jinja/bounds.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/lexer.h"

namespace lockstep::jinja {

// The parsers' position in a template's tokens.
class TokenStream {
 public:
  // Holds one level of kMaxSourceNesting.
  class Nested {
   public:
    explicit Nested(TokenStream& tokens) : tokens_(tokens) {
      if (++tokens.depth_ > kMaxSourceNesting) {
        FailAt(tokens.line(), "the template nests deeper than %d levels",
               kMaxSourceNesting);
      }
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --tokens_.depth_; }

   private:
    TokenStream& tokens_;
  };

  explicit TokenStream(std::vector<Token> tokens)
      : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const {
    return position_ + ahead < tokens_.size() ? tokens_[position_ + ahead]
                                              : tokens_.back();
  }
  int line() const { return Peek().line; }
  const Token& Next() {
    const Token& token = Peek();
    ++position_;
    return token;
  }

  bool At(Token::Kind kind) const { return Peek().kind == kind; }
  // `word` is a name or a symbol.
  bool At(std::string_view word, size_t ahead = 0) const {
    const Token& token = Peek(ahead);
    return (token.kind == Token::Kind::kName ||
            token.kind == Token::Kind::kSymbol) &&
           token.text == word;
  }

  bool Accept(std::string_view word) {
    if (!At(word)) return false;
    ++position_;
    return true;
  }

  void Expect(std::string_view word) {
    if (!Accept(word))
      FailAt(line(), "expected '%s', found '%.100s'", word, Peek().text);
  }
  const std::string& Expect(Token::Kind kind, std::string_view wanted) {
    if (!At(kind)) FailExpecting(wanted);
    return Next().text;
  }
  const std::string& ExpectName() {
    return Expect(Token::Kind::kName, "a name");
  }

  [[noreturn]] void FailExpecting(std::string_view wanted) const {
    FailAt(line(), "expected %s, found '%.100s'", wanted, Peek().text);
  }

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_TOKEN_STREAM_H_
