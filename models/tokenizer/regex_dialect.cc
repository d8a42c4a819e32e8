#include "models/tokenizer/regex_dialect.h"

#include <vector>

#include "core/status_macros.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

// PCRE2's own \w has no marks, and its \s has U+180E.
constexpr std::string_view kWord = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
// Oniguruma adds the superscripts and fractions of Latin-1 outside a class.
constexpr std::string_view kLatin1Word = R"(\xB2\xB3\xB9\xBC-\xBE)";
constexpr std::string_view kHexDigit = "0-9A-Fa-f";

absl::Status NotSupported(std::string_view what) {
  return Error(absl::StatusCode::kUnimplemented,
               "%s in a regular expression is not supported", what);
}

// Copies the expression, but for what the two dialects read differently. Syntax
// errors are copied too, for PCRE2 to report.
class Translator {
 public:
  Translator(std::string_view regex,
             absl::FunctionRef<bool(std::string_view)> is_script)
      : rest_(regex), is_script_(is_script) {}

  absl::StatusOr<std::string> Run() && {
    while (!rest_.empty()) {
      RETURN_IF_ERROR(class_depth_ > 0 ? ClassMember() : Element());
    }
    return std::move(out_);
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view TakeChar() {
    return Take(rest_.empty() ? 0 : CharAt(rest_, 0).size);
  }

  // Takes "{...}" and returns what is inside.
  std::string_view TakeBraced() {
    Take(1);
    const std::string_view inside = Take(rest_.find('}'));
    Take(1);
    return inside;
  }

  absl::Status Element() {
    if (AtInterval()) {
      Interval();
      return absl::OkStatus();
    }
    atom_start_ = out_.size();
    const std::string_view c = TakeChar();
    if (c == "\\") return Escape();
    out_ += c;
    if (c == "[") {
      class_depth_ = 1;
      if (rest_.starts_with('^')) out_ += Take(1);
      if (rest_.starts_with(']')) out_ += Take(1);
    } else if (c == "(") {
      group_starts_.push_back(atom_start_);
      if (rest_.starts_with('?')) GroupOptions();
    } else if (c == ")" && !group_starts_.empty()) {
      atom_start_ = group_starts_.back();
      group_starts_.pop_back();
    }
    return absl::OkStatus();
  }

  // Oniguruma's m is PCRE2's s: a dot matches a newline.
  void GroupOptions() {
    for (const char option : Take(rest_.find_first_not_of("imx-", 1))) {
      out_ += option == 'm' ? 's' : option;
    }
  }

  bool AtInterval() const {
    if (!rest_.starts_with('{')) return false;
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    return end != std::string_view::npos && rest_[end] == '}' && end > 1 &&
           !rest_.starts_with("{,}");
  }

  // In Oniguruma x{,n} is x{0,n}, x{n,m}+ repeats x{n,m}, and x{n}? is
  // optional.
  void Interval() {
    const std::string_view bounds = TakeBraced();
    absl::StrAppendFormat(&out_, "{%s%s}", bounds.starts_with(',') ? "0" : "",
                          bounds);
    const bool exact = bounds.find(',') == std::string_view::npos;
    if (rest_.starts_with('+') || (exact && rest_.starts_with('?'))) {
      out_.insert(atom_start_, "(?:");
      out_ += ')';
    }
  }

  // PCRE2 has no classes within classes, so their members join the outer one.
  absl::Status ClassMember() {
    if (rest_.starts_with("&&")) return NotSupported("\"&&\"");
    if (rest_.starts_with("[:")) return NotSupported("a POSIX class");
    if (rest_.starts_with("[^")) return NotSupported("\"[^\" within a class");
    const std::string_view c = TakeChar();
    if (c == "\\") return Escape();
    if (c == "[") {
      ++class_depth_;
      if (rest_.starts_with('-')) out_ += '\\';
    } else if (c == "-" && rest_.starts_with(']')) {
      out_ += "\\-";
    } else if (c != "]" || --class_depth_ == 0) {
      out_ += c;
    }
    return absl::OkStatus();
  }

  absl::Status Escape() {
    const std::string_view c = TakeChar();
    if (c == "s" || c == "S") {
      out_ += c == "s" ? R"(\p{White_Space})" : R"(\P{White_Space})";
    } else if (c == "w" || c == "W") {
      return Set(c, class_depth_ > 0 ? std::string(kWord) : BareWord());
    } else if (c == "h" || c == "H") {
      return Set(c, kHexDigit);
    } else if ((c == "b" || c == "B") && class_depth_ == 0) {
      WordBoundary(c == "b");
    } else if ((c == "p" || c == "P") && rest_.starts_with('{')) {
      Property(c);
    } else if (c == "x" && rest_.starts_with('{')) {
      absl::StrAppendFormat(&out_, "\\x{%s}", TakeBraced());
    } else if (c == "u") {
      absl::StrAppendFormat(&out_, "\\x{%s}", Take(4));
    } else if (c == "v") {
      out_ += "\\x0B";
    } else if (c == "C" || c == "K") {  // Either could cut a match anywhere.
      return NotSupported(absl::StrFormat("\\%s", c));
    } else {
      absl::StrAppendFormat(&out_, "\\%s", c);
    }
    return absl::OkStatus();
  }

  static std::string BareWord() {
    return absl::StrFormat("%s%s", kWord, kLatin1Word);
  }

  // A capital `letter` stands for all that is not in `members`.
  absl::Status Set(std::string_view letter, std::string_view members) {
    const bool negated = letter[0] <= 'Z';
    if (class_depth_ == 0) {
      absl::StrAppendFormat(&out_, "[%s%s]", negated ? "^" : "", members);
    } else if (negated) {
      return NotSupported(absl::StrFormat("\\%s within a class", letter));
    } else {
      out_ += members;
    }
    return absl::OkStatus();
  }

  void WordBoundary(bool wanted) {
    absl::StrAppendFormat(&out_, "(?(?<=[%1$s])(?%2$c[%1$s])|(?%3$c[%1$s]))",
                          BareWord(), wanted ? '!' : '=', wanted ? '=' : '!');
  }

  // To PCRE2 a bare \p{Han} also holds what Han shares with other scripts.
  void Property(std::string_view letter) {
    std::string_view name = TakeBraced();
    const bool negated = name.starts_with('^');
    if (negated) name.remove_prefix(1);
    absl::StrAppendFormat(&out_, "\\%s{%s%s%s}", letter, negated ? "^" : "",
                          is_script_(name) ? "sc=" : "", name);
  }

  std::string_view rest_;
  absl::FunctionRef<bool(std::string_view)> is_script_;
  std::string out_;
  int class_depth_ = 0;
  size_t atom_start_ = 0;  // In `out_`: what a quantifier would repeat.
  std::vector<size_t> group_starts_;
};

}  // namespace

absl::StatusOr<std::string> OnigurumaToPcre2(
    std::string_view regex,
    absl::FunctionRef<bool(std::string_view)> is_script) {
  // PCRE2 cannot compile a longer one anyway.
  constexpr size_t kMaxBytes = size_t{64} << 10;
  if (regex.size() > kMaxBytes) {
    return Invalid("the expression is longer than %d bytes", kMaxBytes);
  }
  return Translator(regex, is_script).Run();
}

}  // namespace lockstep::tokenization
