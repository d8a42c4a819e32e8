#include "services/text/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>

#include "services/text/jinja/error.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

// Jinja makes every line end "\n", and drops the last one.
std::string NormalizeLineEnds(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) == "\r\n") continue;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes one character of `set`, if `text` starts with one.
bool ConsumeOneOf(std::string_view& text, std::string_view set) {
  return !text.empty() && set.find(text[0]) != kAbsent &&
         Consume(text, text.substr(0, 1));
}

// Removes digits, which single underscores may part.
bool ConsumeDigits(std::string_view& text, std::string_view digits) {
  if (!ConsumeOneOf(text, digits)) return false;
  for (std::string_view rest = text;; text = rest) {
    Consume(rest, "_");
    if (!ConsumeOneOf(rest, digits)) return true;
  }
}

// Removes a fraction and an exponent, and says whether there was either.
bool ConsumeFloatTail(std::string_view& text) {
  const size_t size = text.size();
  if (std::string_view rest = text;
      Consume(rest, ".") && ConsumeDigits(rest, kDigits))
    text = rest;
  if (std::string_view rest = text; ConsumeOneOf(rest, "eE")) {
    ConsumeOneOf(rest, "+-");
    if (ConsumeDigits(rest, kDigits)) text = rest;
  }
  return text.size() < size;
}

// What follows the end of a tag, if `text` starts with it. `close` is "}}",
// "%}" or "#}".
std::optional<std::string_view> AfterTagEnd(std::string_view text,
                                            std::string_view close) {
  const bool trims_newline = close != "}}";
  const bool strip = Consume(text, "-");
  const bool keep = !strip && trims_newline && Consume(text, "+");
  if (!Consume(text, close)) return std::nullopt;
  if (strip) return StripLeadingSpace(text);
  if (trims_newline && !keep) Consume(text, "\n");
  return text;
}

// What follows the word, if `text` starts with a block tag that opens with it.
std::optional<std::string_view> AfterTagWord(std::string_view text,
                                             std::string_view word) {
  if (!Consume(text, "{%")) return std::nullopt;
  ConsumeOneOf(text, "+-");
  text = StripLeadingSpace(text);
  if (!Consume(text, word)) return std::nullopt;
  return StripLeadingSpace(text);
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> Run() && {
    while (!rest_.empty()) {
      EmitText(FindTag());
      if (rest_.empty() || LexRaw()) continue;
      const char opener = rest_[1];
      std::string_view inside = rest_.substr(2);
      ConsumeOneOf(inside, "+-");
      MoveTo(inside);
      if (opener == '#') {
        SkipComment();
      } else if (opener == '%') {
        LexTag(Token::Kind::kBlockBegin, "%}", Token::Kind::kBlockEnd);
      } else {
        LexTag(Token::Kind::kOutputBegin, "}}", Token::Kind::kOutputEnd);
      }
    }
    Emit(Token::Kind::kEnd, "the end of the template");
    return std::move(tokens_);
  }

 private:
  void Emit(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, line_, std::string(text)});
  }

  // `rest` is a suffix of what remains. Returns what is passed over.
  std::string_view MoveTo(std::string_view rest) {
    const std::string_view passed = rest_.substr(0, rest_.size() - rest.size());
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_ = rest;
    return passed;
  }

  char Previous() const {
    return rest_.size() == source_.size()
               ? '\n'
               : source_[source_.size() - rest_.size() - 1];
  }

  size_t FindTag() const {
    for (size_t at = rest_.find('{'); at != kAbsent;
         at = rest_.find('{', at + 1)) {
      if (std::string_view next = rest_.substr(at + 1);
          ConsumeOneOf(next, "{%#"))
        return at;
    }
    return rest_.size();
  }

  // Emits the `size` bytes before a tag, less the white space that it strips.
  void EmitText(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size);
    const char sign = tag.size() > 2 ? tag[2] : ' ';
    if (sign == '-') {
      text = StripTrailingSpace(text);
    } else if (!tag.empty() && sign != '+' && !tag.starts_with("{{")) {
      const size_t line_start = text.rfind('\n') + 1;
      if ((line_start > 0 || Previous() == '\n') &&
          StripLeadingSpace(text.substr(line_start)).empty()) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) Emit(Token::Kind::kText, text);
    MoveTo(tag);
  }

  bool LexRaw() {
    const std::optional<std::string_view> open = AfterTagWord(rest_, "raw");
    if (!open || !(open->starts_with("%}") || open->starts_with("-%}")))
      return false;
    // Unlike other tags, this one keeps the newline after it.
    MoveTo(open->starts_with('-') ? StripLeadingSpace(open->substr(3))
                                  : open->substr(2));
    for (size_t at = rest_.find("{%"); at != kAbsent;
         at = rest_.find("{%", at + 1)) {
      const auto close = AfterTagWord(rest_.substr(at), "endraw");
      if (const auto after = close ? AfterTagEnd(*close, "%}") : std::nullopt) {
        EmitText(at);
        MoveTo(*after);
        return true;
      }
    }
    FailAt(line_, "'raw' has no 'endraw'");
  }

  void SkipComment() {
    const size_t close = rest_.find("#}");
    if (close == kAbsent) FailAt(line_, "a comment has no end");
    const bool has_sign =
        close > 0 && (rest_[close - 1] == '-' || rest_[close - 1] == '+');
    MoveTo(
        AfterTagEnd(rest_.substr(has_sign ? close - 1 : close), "#}").value());
  }

  void LexTag(Token::Kind begin, std::string_view close, Token::Kind end) {
    const int first_line = line_;
    Emit(begin, "a tag");
    open_brackets_ = 0;
    for (MoveTo(StripLeadingSpace(rest_)); !rest_.empty();
         MoveTo(StripLeadingSpace(rest_))) {
      // Within brackets, "}}" closes two dicts.
      if (const auto after =
              open_brackets_ > 0 ? std::nullopt : AfterTagEnd(rest_, close)) {
        Emit(end, close);
        MoveTo(*after);
        return;
      }
      if (!LexNumber() && !LexName() && !LexString()) LexSymbol();
    }
    FailAt(first_line, "a tag has no closing '%s'", close);
  }

  bool LexNumber() {
    std::string_view rest = rest_;
    Token::Kind kind = Token::Kind::kInteger;
    if (!Consume(rest, "0") || !ConsumeOneOf(rest, "xXoObB") ||
        !ConsumeDigits(rest, kHexDigits)) {
      rest = rest_;
      if (!ConsumeDigits(rest, kDigits)) return false;
      // In "rows.0.1", both numbers are subscripts.
      if (Previous() != '.' && ConsumeFloatTail(rest))
        kind = Token::Kind::kFloat;
    }
    Emit(kind, MoveTo(rest));
    std::erase(tokens_.back().text, '_');
    return true;
  }

  bool LexName() {
    std::string_view end = rest_;
    for (std::string_view rest = rest_; !rest.empty(); end = rest) {
      const char32_t code = Decode(PopFront(rest));
      if (code != '_' && !IsLetter(code) && !IsDecimal(code)) break;
    }
    if (end.size() == rest_.size()) return false;
    Emit(Token::Kind::kName, MoveTo(end));
    return true;
  }

  bool LexString() {
    std::string_view rest = rest_;
    if (!ConsumeOneOf(rest, "'\"")) return false;
    std::string text;
    while (!Consume(rest, rest_.substr(0, 1))) {
      if (rest.size() < 2) FailAt(line_, "a string has no closing quote");
      if (Consume(rest, "\\")) {
        text += TakeEscape(rest);
      } else {
        text += PopFront(rest);
      }
    }
    Emit(Token::Kind::kString, text);
    MoveTo(rest);
    return true;
  }

  // Decodes what follows a backslash, as Python does.
  std::string TakeEscape(std::string_view& text) const {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (text[0] >= '0' && text[0] <= '7') {
      return TakeCode(text,
                      std::min({text.find_first_not_of("01234567"), text.size(),
                                size_t{3}}),
                      8);
    }
    const std::string_view letter = PopFront(text);
    if (letter == "\n") return "";
    if (letter == "x") return TakeCode(text, 2, 16);
    if (letter == "u") return TakeCode(text, 4, 16);
    if (letter == "U") return TakeCode(text, 8, 16);
    if (letter == "N" || letter.size() > 1)
      FailAt(line_, "the escape \\%s is not supported", letter);
    const size_t known = kLetters.find(letter[0]);
    return known == kAbsent ? std::string{'\\', letter[0]}
                            : std::string{kMeanings[known]};
  }

  std::string TakeCode(std::string_view& text, size_t size, int base) const {
    const std::string_view digits = text.substr(0, size);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(),
                                      digits.data() + digits.size(), code, base)
                          .ptr;
    if (std::cmp_not_equal(end - digits.data(), size) || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF)) {
      FailAt(line_, "a string has an escape that is no character");
    }
    text.remove_prefix(size);
    return Encode(code);
  }

  void LexSymbol() {
    static constexpr auto kPairs =
        std::to_array<std::string_view>({"//", "**", "==", "!=", "<=", ">="});
    std::string_view rest = rest_;
    if (std::ranges::find(kPairs, rest.substr(0, 2)) != kPairs.end()) {
      rest.remove_prefix(2);
    } else if (ConsumeOneOf(rest, "([{")) {
      ++open_brackets_;
    } else if (ConsumeOneOf(rest, ")]}")) {
      --open_brackets_;
    } else if (!ConsumeOneOf(rest, "+-*/%~<>=.:|,")) {
      FailAt(line_, "unexpected character '%s'", PopFront(rest));
    }
    Emit(Token::Kind::kSymbol, MoveTo(rest));
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(std::string_view source) {
  const std::string text = NormalizeLineEnds(source);
  return Lexer(text).Run();
}

}  // namespace lockstep::jinja
