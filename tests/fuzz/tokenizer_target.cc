#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/engine.h"
#include "core/logging.h"
#include "models/tokenizer/tokenizer.h"
#include "models/tokenizer/unicode.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

using Tokenizers = std::vector<std::unique_ptr<Tokenizer>>;

// Each piece of a stream must be text, and together they must be the whole.
void CheckDecoding(const Tokenizer& tokenizer,
                   const std::vector<TokenId>& ids) {
  for (const bool skip_special : {false, true}) {
    Tokenizer::Stream stream(tokenizer, skip_special);
    std::string joined;
    for (size_t i = 0; i <= ids.size(); ++i) {
      std::string piece;
      if (i < ids.size()) {
        stream.Push(ids[i], piece);
      } else {
        stream.Finish(piece);
      }
      CHECK(IsUtf8(piece));
      joined += piece;
    }
    CHECK(joined == tokenizer.Decode(ids, skip_special));
  }
}

void CheckEncoding(const Tokenizer& tokenizer, std::string_view text) {
  const auto ids = tokenizer.Encode(text, /*add_special_tokens=*/true);
  if (!ids.ok()) return;
  CHECK(IsUtf8(text));
  for (const TokenId id : *ids) CHECK(id >= 0 && id < tokenizer.vocab_size());
  CheckDecoding(tokenizer, *ids);
}

std::vector<TokenId> BytesAsIds(std::string_view bytes, int first_id) {
  std::vector<TokenId> ids;
  for (const char byte : bytes) {
    ids.push_back(first_id + static_cast<uint8_t>(byte));
  }
  return ids;
}

// What a stream of these bytes must come to, worked out from the whole.
std::string WithBadBytesReplaced(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [kind, size] = tokenization::ScanUtf8(bytes);
    text += kind == tokenization::Utf8Prefix::kCharacter
                ? bytes.substr(0, size)
                : tokenization::kReplacementCharacter;
    bytes.remove_prefix(size);
  }
  return text;
}

// It loses nothing, and each id below 256 is that byte.
std::unique_ptr<Tokenizer> MakeByteLevelTokenizer() {
  std::string vocabulary;
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible =
        (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    absl::StrAppendFormat(&vocabulary, R"("\u%04x": %d,)",
                          visible ? byte : next_stand_in++, byte);
  }
  return Tokenizer::FromJson(absl::StrFormat(
                                 R"({
    "added_tokens": [{"id": 260, "content": "<|end|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["a a", "aa aa", "Ġ a", "Ã ©"],
              "vocab": {%s "aa": 256, "aaaa": 257, "Ġa": 258, "Ã©": 259}}})",
                                 vocabulary))
      .value();
}

Tokenizers LoadSeedTokenizers() {
  Tokenizers tokenizers;
  for (const auto& [name, json] : ReadSeeds("tokenizer_json")) {
    auto tokenizer = Tokenizer::FromJson(json);
    if (tokenizer.ok()) tokenizers.push_back(*std::move(tokenizer));
  }
  return tokenizers;
}

bool TryIfLoaded(const absl::StatusOr<std::unique_ptr<Tokenizer>>& tokenizer) {
  if (!tokenizer.ok()) return false;
  for (const char* text :
       {"", " ", "<s>ab abc  12, É é e\u0301 ﬁ 漢😀\r\n\n[x] one</s> "}) {
    CheckEncoding(**tokenizer, text);
  }
  std::vector<TokenId> ids = {(*tokenizer)->vocab_size() - 1};
  for (TokenId id = -1; id < 24; ++id) ids.push_back(id);
  CheckDecoding(**tokenizer, ids);
  return true;
}

}  // namespace

// The input is a tokenizer.json, which is tried on fixed texts and ids.
bool FuzzTokenizerJson(std::string_view input) {
  return TryIfLoaded(Tokenizer::FromJson(input));
}

// The same for a tokenizer.model, in each of the ways to read one.
bool FuzzTokenizerModel(std::string_view input) {
  bool accepted = false;
  for (const char* name : {"", "LlamaTokenizer", "GemmaTokenizer"}) {
    accepted |= TryIfLoaded(Tokenizer::FromAssets(
        {.tokenizer_model = std::string(input), .tokenizer_class = name}));
  }
  return accepted;
}

// The input is a text, and its bytes are also ids, for fixed tokenizers.
bool FuzzTokenizerText(std::string_view input) {
  static const Tokenizers kStyles = LoadSeedTokenizers();
  static const std::unique_ptr<Tokenizer> kBytes = MakeByteLevelTokenizer();
  for (const auto& tokenizer : kStyles) {
    CheckEncoding(*tokenizer, input);
    // The small vocabularies then cover the bytes of digits and capitals.
    CheckDecoding(*tokenizer, BytesAsIds(input, -'0'));
  }
  CHECK(kBytes->Decode(BytesAsIds(input, 0), /*skip_special_tokens=*/false) ==
        WithBadBytesReplaced(input));
  const auto ids = kBytes->Encode(input, /*add_special_tokens=*/false);
  CHECK(ids.ok() == IsUtf8(input));
  if (!ids.ok()) return false;
  CHECK(kBytes->Decode(*ids, /*skip_special_tokens=*/false) == input);
  return true;
}

}  // namespace lockstep::testing
