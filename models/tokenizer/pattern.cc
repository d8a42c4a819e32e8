#include "models/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>

#include "core/logging.h"
#include "core/status_macros.h"
#include "models/tokenizer/new_characters.h"
#include "models/tokenizer/piece.h"
#include "models/tokenizer/prefix_tree.h"
#include "models/tokenizer/regex_dialect.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

using Match = std::optional<Pattern::Range>;
using Code = std::shared_ptr<pcre2_code>;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string ErrorText(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

absl::StatusOr<Code> Compile(std::string_view regex) {
  const Owned<pcre2_compile_context> context(
      pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  CHECK(context != nullptr);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Code code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(regex.data()),
                          regex.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE,
                          &error, &offset, context.get()),
            pcre2_code_free);
  if (!code) return Invalid("bad regular expression: %s", ErrorText(error));
  return code;
}

bool IsScript(std::string_view name) {
  return Compile(absl::StrFormat("\\p{sc=%s}", name)).ok();
}

// The memory that one thread matches in.
class Matcher {
 public:
  Matcher() {
    CHECK(data_ != nullptr && context_ != nullptr);
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
  }

  absl::StatusOr<Match> Find(const pcre2_code* code, std::string_view text,
                             size_t from) {
    pcre2_set_match_limit(context_.get(), StepLimit(text.size() - from));
    // PCRE2's own check of the UTF-8 would read the whole text for each match.
    const int result = pcre2_match(
        code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
        PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return Match();
    if (result < 0) {
      return Invalid(
          "the tokenizer's regular expression gave up on this text: %s",
          ErrorText(result));
    }
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data_.get());
    return Match({offsets[0], offsets[1]});
  }

 private:
  // Only a repeated group takes stack, and only pages in use take memory.
  static constexpr size_t kInitialStack = size_t{32} << 10;
  static constexpr size_t kMaxStack = size_t{128} << 20;

  // Lets an expression pass over any text many times, but not blow up.
  static uint32_t StepLimit(size_t bytes) {
    return std::min<size_t>(10'000'000 + 64 * bytes,
                            std::numeric_limits<uint32_t>::max());
  }

  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr),
                                pcre2_match_data_free};
  Owned<pcre2_jit_stack> stack_{
      pcre2_jit_stack_create(kInitialStack, kMaxStack, nullptr),
      pcre2_jit_stack_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
};

}  // namespace

Pattern Pattern::Literal(std::string_view literal) {
  return Pattern([literal = std::string(literal)](std::string_view text,
                                                  size_t from) -> Match {
    const size_t begin = text.find(literal, from);
    if (begin == std::string_view::npos) return {};
    return Range{begin, begin + literal.size()};
  });
}

Pattern Pattern::CharClass(bool (*is_member)(char32_t)) {
  return Pattern([is_member](std::string_view text, size_t from) -> Match {
    while (from < text.size()) {
      const Char c = CharAt(text, from);
      if (is_member(c.code)) return Range{from, from + c.size};
      from += c.size;
    }
    return {};
  });
}

absl::StatusOr<Pattern> Pattern::Regex(std::string_view regex) {
  ASSIGN_OR_RETURN(const std::string translated,
                   OnigurumaToPcre2(regex, IsScript));
  ASSIGN_OR_RETURN(const Code code, Compile(translated));
  if (const int error = pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE)) {
    LogWarning("tokenizing will be slower, without PCRE2's JIT: %s",
               ErrorText(error));
  }
  Pattern pattern([code](std::string_view text, size_t from) {
    thread_local Matcher matcher;
    return matcher.Find(code.get(), text, from);
  });
  pattern.needs_stand_ins_ = true;
  return pattern;
}

absl::StatusOr<Pattern> Pattern::AnyOf(const Field& literals) {
  ASSIGN_OR_RETURN(const std::vector<Field> entries, literals.List());
  const auto tree = std::make_shared<PrefixTree>();
  for (const Field& entry : entries) {
    ASSIGN_OR_RETURN(const std::string_view literal, entry.String());
    RETURN_IF_ERROR(CheckTokenLength(literal, entry));
    tree->Set(literal, 0);
  }
  return Pattern([tree](std::string_view text, size_t from) -> Match {
    for (; from < text.size(); ++from) {
      const size_t size = tree->LongestPrefix(text.substr(from)).size;
      if (size > 0) return Range{from, from + size};
    }
    return {};
  });
}

absl::StatusOr<Pattern> Pattern::FromField(const Field& field) {
  if (field["Strings"].present()) return AnyOf(field["Strings"]);
  const Field regex = field["Regex"];
  if (regex.present()) {
    ASSIGN_OR_RETURN(const std::string_view source, regex.String());
    return WithContext(Regex(source), regex.path());
  }
  ASSIGN_OR_RETURN(const std::string_view literal, field["String"].String());
  return Literal(literal);
}

absl::Status Pattern::ForEachSegment(
    std::string_view text,
    absl::FunctionRef<absl::Status(Range, bool)> visit) const {
  if (text.empty()) return absl::OkStatus();
  const std::optional<std::string> changed =
      needs_stand_ins_ ? WithStandIns(text) : std::nullopt;
  if (changed) text = *changed;
  std::optional<size_t> last_end;
  for (size_t from = 0; from <= text.size();) {
    ASSIGN_OR_RETURN(const Match match, find_(text, from));
    if (!match) break;
    from = match->end;
    if (match->begin == match->end) {
      from += from < text.size() ? CharAt(text, from).size : 1;
      // An empty match does not count right after another match.
      if (match->end == last_end) continue;
    }
    if (last_end.value_or(0) < match->begin) {
      RETURN_IF_ERROR(visit({last_end.value_or(0), match->begin}, false));
    }
    RETURN_IF_ERROR(visit(*match, true));
    last_end = match->end;
  }
  if (last_end == text.size()) return absl::OkStatus();
  return visit({last_end.value_or(0), text.size()}, false);
}

absl::StatusOr<std::string> Pattern::ReplaceAll(
    std::string_view text, std::string_view replacement) const {
  std::string result;
  result.reserve(text.size());
  RETURN_IF_ERROR(ForEachSegment(text, [&](Range range, bool is_match) {
    result += is_match ? replacement
                       : text.substr(range.begin, range.end - range.begin);
    return CheckGrowth(result);
  }));
  return result;
}

}  // namespace lockstep::tokenization
