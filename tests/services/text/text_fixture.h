#ifndef LOCKSTEP_TESTS_SERVICES_TEXT_TEXT_FIXTURE_H_
#define LOCKSTEP_TESTS_SERVICES_TEXT_TEXT_FIXTURE_H_

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "models/tokenizer/byte_spelling.h"
#include "services/text/engine_text_model.h"
#include "tests/support/scripted_engine.h"
#include "tests/support/status_matchers.h"

namespace lockstep::testing {

using Ids = std::vector<TokenId>;

// A tokenizer of 300 ids. The first 256 are the bytes, so text encodes to its
// own bytes but for the tokens named here.
enum : TokenId {
  kBos = 256,
  kEos,
  kEndOfTurn,
  kEndOfMessage,
  kPythonTag,
  kThink,  // From here on they are special only on request.
  kEndThink,
  kCall,
  kEndCall,
  kFirstWord,
};
inline constexpr std::array<std::string_view, 9> kAddedTokens = {
    "<s>",     "</s>",     "<eot>",       "<|eom_id|>",  "<|python_tag|>",
    "<think>", "</think>", "<tool_call>", "</tool_call>"};
// Only a model draws these. Many span the borders that the parsers look for.
inline constexpr std::array<std::string_view, 16> kWords = {
    "ST", "EN", "ab",  "OP!", "\n\n", ".\n", "\n<",   ">\n",
    "}}", "};", "{\"", "}<",  "\nA",  "bc",  "a\xC3", "\xA9!"};
inline constexpr int kTokenizerSize = 300;

inline std::string ByteTokenizerJson(bool special_tags) {
  std::vector<std::string> spellings;
  spellings.reserve(kTokenizerSize);
  for (int byte = 0; byte < 256; ++byte) {
    spellings.emplace_back(1, static_cast<char>(byte));
  }
  spellings.insert(spellings.end(), kAddedTokens.begin(), kAddedTokens.end());
  spellings.insert(spellings.end(), kWords.begin(), kWords.end());
  while (spellings.size() < kTokenizerSize) {
    spellings.push_back(absl::StrFormat("unused%d", spellings.size()));
  }
  std::string vocab;
  std::string added;
  for (int id = 0; id < kTokenizerSize; ++id) {
    const std::string quoted =
        absl::StrReplaceAll(tokenization::ToByteLevel(spellings[id]),
                            {{"\\", "\\\\"}, {"\"", "\\\""}});
    absl::StrAppendFormat(&vocab, R"(,"%s": %d)", quoted, id);
    if (id < kBos || id >= kFirstWord) continue;
    absl::StrAppendFormat(
        &added, R"(,{"id": %d, "content": "%s", "special": %s})", id, quoted,
        id < kThink || special_tags ? "true" : "false");
  }
  return absl::StrFormat(R"({
    "added_tokens": [%s],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {
      "type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [256], "tokens": ["<s>"]}}},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [], "vocab": {%s}}})",
                         added.substr(1), vocab.substr(1));
}

// The ids of `text`, taking each named token or word for which `takes` agrees.
template <typename Takes>
Ids Spell(std::string_view text, Takes takes) {
  Ids ids;
  while (!text.empty()) {
    TokenId id = static_cast<unsigned char>(text.front());
    size_t size = 1;
    for (size_t i = 0; i < kAddedTokens.size() + kWords.size(); ++i) {
      const std::string_view token = i < kAddedTokens.size()
                                         ? kAddedTokens[i]
                                         : kWords[i - kAddedTokens.size()];
      const auto candidate = static_cast<TokenId>(kBos + i);
      if (size == 1 && text.starts_with(token) && takes(candidate)) {
        id = candidate;
        size = token.size();
      }
    }
    ids.push_back(id);
    text.remove_prefix(size);
  }
  return ids;
}

// With every token but those that would cut a tag.
inline Ids Spell(std::string_view text) {
  return Spell(text, [](TokenId id) {
    return id < kFirstWord || !kWords.at(id - kFirstWord).ends_with('<');
  });
}

inline std::vector<std::string> TextsOf(const std::vector<Token>& tokens) {
  std::vector<std::string> texts;
  texts.reserve(tokens.size());
  for (const Token& token : tokens) texts.push_back(token.text);
  return texts;
}

inline Ids IdsOf(const std::vector<Token>& tokens) {
  Ids ids;
  for (const Token& token : tokens) ids.push_back(token.id);
  return ids;
}

inline std::vector<Token> ReadAll(TokenStream& stream) {
  std::vector<Token> tokens;
  for (const Token& token : stream) tokens.push_back(token);
  return tokens;
}

inline absl::Status ErrorOf(TokenStream stream) {
  EXPECT_THAT(ReadAll(stream), ::testing::IsEmpty());
  return stream.Err();
}

// A text model over a ScriptedEngine as it comes.
class ScriptedModelTest : public ::testing::Test {
 protected:
  // Loads on first use, so that a test can change the engine's files before.
  EngineTextModel& model() {
    if (model_ == nullptr) model_ = MakeTextModel(engine_, limits_).value();
    return *model_;
  }

  EngineRequest RequestFor(const GenerateOptions& options,
                           const Prompt& prompt = "a") {
    const TokenStream stream = model().Generate(prompt, options);
    return engine_->WaitForRequest().request;
  }

  std::shared_ptr<ScriptedEngine> engine_ = std::make_shared<ScriptedEngine>();
  RequestLimits limits_;
  std::unique_ptr<EngineTextModel> model_;
};

// The same with 320 ids, the tokenizer above, and a template that shows tools.
class ByteModelTest : public ScriptedModelTest {
 protected:
  ByteModelTest() {
    EngineInfo& info = engine_->engine_info;
    info.vocab_size = 320;
    info.context_length = 4096;
    info.num_query_heads = 4;
    info.num_kv_heads = 2;
    info.head_dim = 5;
    engine_->assets.tokenizer_json = ByteTokenizerJson(/*special_tags=*/false);
    engine_->assets.chat_template_jinja =
        "{{ bos_token }}{% if tools %}{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}{{ m.content }}<eot>{% endfor %}"
        "{% if add_generation_prompt %}>{{ opening }}"
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
        "{% endif %}";
  }

  // Has the engine answer `stream`, and gives all that the stream then holds.
  // The answer stops if it ends with a stop token, and is cut off if not.
  StreamChunk Force(TokenStream stream, const Ids& answer) {
    last_ = engine_->WaitForRequest();
    const Ids& stops = last_.request.stop_tokens;
    const bool stopped = std::ranges::find(stops, answer.back()) != stops.end();
    engine_->Emit(last_.id, answer,
                  stopped ? FinishReason::kStop : FinishReason::kLength);
    StreamChunk chunk = stream.Poll();
    CHECK(chunk.outcome.has_value());
    return chunk;
  }

  StreamChunk Answer(std::string_view answer, const GenerateOptions& options,
                     const std::string& question = "Hi") {
    return Force(model().Chat({{"user", question}}, options), Spell(answer));
  }

  ScriptedEngine::Submission last_ = {};
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SERVICES_TEXT_TEXT_FIXTURE_H_
