#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_LEXER_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_LEXER_H_

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::jinja {

struct Token {
  enum class Kind {
    kText,  // Between tags, with white space control already applied.
    kOutputBegin,
    kOutputEnd,
    kBlockBegin,
    kBlockEnd,
    kName,
    kSymbol,
    kString,   // With escapes decoded.
    kInteger,  // Without underscores, like kFloat.
    kFloat,
    kEnd,
  };

  Kind kind;
  int line;
  std::string text;
};

// Cuts a template into tokens, the last of which is kEnd, as Jinja does with
// trim_blocks and lstrip_blocks. Comments are dropped and raw blocks are text.
std::vector<Token> Tokenize(std::string_view source);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_LEXER_H_
