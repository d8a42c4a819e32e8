#include "models/tokenizer/decoder.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/status_macros.h"
#include "models/tokenizer/byte_spelling.h"
#include "models/tokenizer/pattern.h"
#include "models/tokenizer/pre_tokenizer.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

using Fragments = std::vector<Fragment>;
using StepFactory = Decoder::StepFactory;

// Makes text of bytes that arrive a few at a time.
class Utf8Assembler {
 public:
  // What one U+FFFD stands for.
  enum class Replace { kEachByte, kEachBrokenCharacter };

  explicit Utf8Assembler(Replace replace) : replace_(replace) {}

  // Unless these are the `last` bytes, an unfinished character is held back.
  std::string Add(std::string_view bytes, bool last) {
    held_ += bytes;
    std::string text;
    std::string_view rest = held_;
    while (!rest.empty()) {
      auto [kind, size] = ScanUtf8(rest);
      if (kind == Utf8Prefix::kUnfinished && !last) break;
      if (kind == Utf8Prefix::kCharacter) {
        text += rest.substr(0, size);
      } else {
        text += kReplacementCharacter;
        if (replace_ == Replace::kEachByte) size = 1;
      }
      rest.remove_prefix(size);
    }
    held_.erase(0, held_.size() - rest.size());
    return text;
  }

 private:
  Replace replace_;
  std::string held_;
};

// What a file without a decoder gets.
class JoinWithSpaces final : public DecoderStep {
 public:
  void Write(Fragment in, Fragments& out) override {
    if (in.ends == Ends::kToken && !std::exchange(first_, false)) {
      in.text.insert(in.text.begin(), ' ');
    }
    out.push_back(std::move(in));
  }

 private:
  bool first_ = true;
};

class Fuse final : public DecoderStep {
 public:
  void Write(Fragment in, Fragments& out) override {
    if (in.ends == Ends::kToken) in.ends = Ends::kNothing;
    out.push_back(std::move(in));
  }
};

// Fuses too. A token that is not byte-level, as an added one may be, is kept.
class ByteLevel final : public DecoderStep {
 public:
  void Write(Fragment in, Fragments& out) override {
    const bool last = in.ends == Ends::kStream;
    out.push_back({bytes_.Add(FromByteLevel(in.text).value_or(in.text), last),
                   last ? Ends::kStream : Ends::kNothing});
  }

  void ToBytes(std::string& token) const override {
    token = FromByteLevel(token).value_or(token);
  }

 private:
  Utf8Assembler bytes_{Utf8Assembler::Replace::kEachBrokenCharacter};
};

// Makes one token of each run of byte tokens. `tokenizers` replaces a whole run
// if any byte of it is wrong, which no stream could do: here only those go.
class ByteFallback final : public DecoderStep {
 public:
  void Write(Fragment in, Fragments& out) override {
    if (const std::optional<char> byte = FromByteToken(in.text)) {
      out.push_back({bytes_.Add({&*byte, 1}, false), Ends::kNothing});
      in_run_ = true;
      return;
    }
    if (std::exchange(in_run_, false)) {
      out.push_back({bytes_.Add("", true), Ends::kToken});
    }
    out.push_back(std::move(in));
  }

  void ToBytes(std::string& token) const override {
    if (const std::optional<char> byte = FromByteToken(token)) token = *byte;
  }

 private:
  Utf8Assembler bytes_{Utf8Assembler::Replace::kEachByte};
  bool in_run_ = false;
};

class ReplaceLiteral final : public DecoderStep {
 public:
  ReplaceLiteral(std::string_view from, std::string_view to)
      : from_(from), to_(to) {}

  void Write(Fragment in, Fragments& out) override {
    held_ += in.text;
    std::string text;
    std::string_view rest = held_;
    while (!rest.empty()) {
      if (rest.starts_with(from_)) {
        text += to_;
        rest.remove_prefix(from_.size());
      } else if (in.ends == Ends::kNothing && from_.starts_with(rest)) {
        break;  // The next fragment may complete a match.
      } else {
        text += rest.front();
        rest.remove_prefix(1);
      }
    }
    held_.erase(0, held_.size() - rest.size());
    out.push_back({std::move(text), in.ends});
  }

  void ToBytes(std::string& token) const override {
    absl::StrReplaceAll({{from_, to_}}, &token);
  }

 private:
  std::string from_;
  std::string to_;
  std::string held_;
};

class ReplacePattern final : public DecoderStep {
 public:
  ReplacePattern(Pattern from, std::string_view to)
      : from_(std::move(from)), to_(to) {}

  void Write(Fragment in, Fragments& out) override {
    ToBytes(in.text);
    out.push_back(std::move(in));
  }

  void ToBytes(std::string& token) const override {
    // Decoding cannot fail, so a token that defeats the pattern shows as such.
    token = from_.ReplaceAll(token, to_)
                .value_or(std::string(kReplacementCharacter));
  }

 private:
  Pattern from_;
  std::string to_;
};

// Takes up to so many of one character off each end of every token.
class Strip final : public DecoderStep {
 public:
  Strip(std::string_view character, int leading, int trailing)
      : character_(character), leading_(leading), trailing_(trailing) {}

  void Write(Fragment in, Fragments& out) override {
    std::string_view rest = in.text;
    for (; stripped_ < leading_ && rest.starts_with(character_); ++stripped_) {
      rest.remove_prefix(character_.size());
    }
    if (!rest.empty()) stripped_ = leading_;

    held_ += rest;
    std::string_view kept = held_;
    for (int i = 0; i < trailing_ && kept.ends_with(character_); ++i) {
      kept.remove_suffix(character_.size());
    }
    out.push_back({std::string(kept), in.ends});
    held_.erase(0, kept.size());
    if (in.ends != Ends::kNothing) {
      held_.clear();
      stripped_ = 0;
    }
  }

 private:
  std::string character_;
  int leading_;
  int trailing_;
  int stripped_ = 0;  // From the start of this token.
  std::string held_;
};

// Turns markers into spaces, but drops them from a first token that the
// pre-tokenizer would have marked.
class RestoreSpaces final : public DecoderStep {
 public:
  explicit RestoreSpaces(const Metaspace& metaspace)
      : marker_(metaspace.marker),
        drop_(metaspace.prepend != Metaspace::Prepend::kNever) {}

  void Write(Fragment in, Fragments& out) override {
    absl::StrReplaceAll({{marker_, drop_ ? "" : " "}}, &in.text);
    if (in.ends != Ends::kNothing) drop_ = false;
    out.push_back(std::move(in));
  }

  void ToBytes(std::string& token) const override {
    absl::StrReplaceAll({{marker_, " "}}, &token);
  }

 private:
  std::string marker_;
  bool drop_;
};

template <typename Step>
StepFactory CopiesOf(Step step) {
  return [step = std::move(step)] { return std::make_unique<Step>(step); };
}

struct ParsedStep {
  StepFactory factory;
  bool needs_whole_tokens = false;
  bool joins_tokens = false;
};

absl::StatusOr<ParsedStep> ParseReplace(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view to, field["content"].String());
  ASSIGN_OR_RETURN(const std::string_view literal,
                   field["pattern"]["String"].String(""));
  if (!literal.empty())
    return ParsedStep{CopiesOf(ReplaceLiteral(literal, to))};
  ASSIGN_OR_RETURN(Pattern pattern, Pattern::FromField(field["pattern"]));
  return ParsedStep{.factory = CopiesOf(ReplacePattern(std::move(pattern), to)),
                    .needs_whole_tokens = true};
}

absl::StatusOr<ParsedStep> ParseStrip(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view character,
                   field["content"].Character());
  ASSIGN_OR_RETURN(const int leading, field["start"].Index());
  ASSIGN_OR_RETURN(const int trailing, field["stop"].Index());
  return ParsedStep{CopiesOf(Strip(character, leading, trailing))};
}

absl::StatusOr<ParsedStep> ParseStep(const Field& field) {
  ASSIGN_OR_RETURN(const std::string_view type, field["type"].String());
  if (type == "ByteLevel" || type == "ByteFallback") {
    return ParsedStep{.factory = type == "ByteLevel" ? CopiesOf(ByteLevel())
                                                     : CopiesOf(ByteFallback()),
                      .needs_whole_tokens = true,
                      .joins_tokens = true};
  }
  if (type == "Fuse") {
    return ParsedStep{.factory = CopiesOf(Fuse()), .joins_tokens = true};
  }
  if (type == "Replace") return ParseReplace(field);
  if (type == "Strip") return ParseStrip(field);
  if (type == "Metaspace") {
    ASSIGN_OR_RETURN(const Metaspace metaspace, Metaspace::FromField(field));
    return ParsedStep{CopiesOf(RestoreSpaces(metaspace))};
  }
  return field["type"].Unsupported(
      Quoted(type),
      "ByteLevel, ByteFallback, Fuse, Replace, Strip, Metaspace and Sequence");
}

}  // namespace

void DecoderStream::Run(Fragment fragment, std::string& text) {
  inputs_.clear();
  inputs_.push_back(std::move(fragment));
  for (const std::unique_ptr<DecoderStep>& step : steps_) {
    outputs_.clear();
    for (Fragment& input : inputs_) step->Write(std::move(input), outputs_);
    inputs_.swap(outputs_);
  }
  for (const Fragment& result : inputs_) text += result.text;
}

absl::StatusOr<Decoder> Decoder::FromField(const Field& field) {
  ASSIGN_OR_RETURN(const std::vector<Field> steps, field.Steps("decoders"));
  Decoder decoder;
  if (!field.present())
    decoder.factories_.push_back(CopiesOf(JoinWithSpaces()));
  bool joined = false;
  for (const Field& entry : steps) {
    ASSIGN_OR_RETURN(ParsedStep step, ParseStep(entry));
    if (joined && step.needs_whole_tokens) {
      return entry.Unsupported("this step, after one that joins tokens,",
                               "Fuse, Strip, Metaspace and Replace of a String "
                               "there");
    }
    joined = joined || step.joins_tokens;
    decoder.steps_.push_back(step.factory());
    decoder.factories_.push_back(std::move(step.factory));
  }
  return decoder;
}

std::string Decoder::TokenBytes(std::string token) const {
  for (const auto& step : steps_) step->ToBytes(token);
  return token;
}

DecoderStream Decoder::NewStream() const {
  std::vector<std::unique_ptr<DecoderStep>> steps;
  steps.reserve(factories_.size());
  for (const StepFactory& factory : factories_) steps.push_back(factory());
  return DecoderStream(std::move(steps));
}

}  // namespace lockstep::tokenization
