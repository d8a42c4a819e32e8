#include "models/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/status_macros.h"
#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/bpe.h"
#include "models/tokenizer/decoder.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/normalizer.h"
#include "models/tokenizer/post_processor.h"
#include "models/tokenizer/pre_tokenizer.h"
#include "models/tokenizer/sentencepiece_conversion.h"
#include "models/tokenizer/unigram.h"
#include "models/tokenizer/utf8.h"

namespace lockstep {

using tokenization::AddedToken;
using tokenization::AddedTokens;
using tokenization::Bpe;
using tokenization::Decoder;
using tokenization::DecoderStream;
using tokenization::Field;
using tokenization::NormalizedText;
using tokenization::Normalizer;
using tokenization::Piece;
using tokenization::PostProcessor;
using tokenization::PreTokenizer;
using tokenization::SentencePieceModel;
using tokenization::SentencePieceSettings;
using tokenization::Unigram;

namespace {

// Older files name no type, which then follows from the model's fields.
std::optional<std::string_view> ImpliedModelType(const Field& model) {
  if (model["merges"].present()) return "BPE";
  if (model["max_input_chars_per_word"].present()) return "WordPiece";
  if (model["unk_id"].present()) return "Unigram";
  return std::nullopt;
}

}  // namespace

struct Tokenizer::Stages {
  absl::Status ReadModel(const Field& field) {
    if (!field.present()) return field.Wrong("missing; expected an object");
    ASSIGN_OR_RETURN(const std::string_view type,
                     field["type"].String(ImpliedModelType(field)));
    if (type == "BPE") {
      ASSIGN_OR_RETURN(model, Bpe::FromField(field));
    } else if (type == "Unigram") {
      ASSIGN_OR_RETURN(model, Unigram::FromField(field));
    } else {
      return field["type"].Unsupported(tokenization::Quoted(type),
                                       "BPE and Unigram");
    }
    return absl::OkStatus();
  }

  absl::Status Read(std::string_view json) {
    ASSIGN_OR_RETURN(const Field file, Field::Parse(json));
    RETURN_IF_ERROR(ReadModel(file["model"]));
    ASSIGN_OR_RETURN(normalizer, Normalizer::FromField(file["normalizer"]));
    ASSIGN_OR_RETURN(pre_tokenizer,
                     PreTokenizer::FromField(file["pre_tokenizer"]));
    ASSIGN_OR_RETURN(added, AddedTokens::FromField(file["added_tokens"],
                                                   vocabulary(), normalizer));
    ASSIGN_OR_RETURN(post_processor, PostProcessor::FromField(
                                         file["post_processor"], id_limit()));
    ASSIGN_OR_RETURN(decoder, Decoder::FromField(file["decoder"]));
    return absl::OkStatus();
  }

  // Each stage hands its pieces to the one declared above it.
  template <typename Model>
  absl::Status Encode(const Model& words, std::string_view text,
                      std::vector<TokenId>& ids) const {
    typename Model::Scratch scratch;
    const auto encode_word = [&](Piece word) {
      return words.Encode(word.text, scratch, ids);
    };
    const auto split_words = [&](Piece piece) {
      return pre_tokenizer.Split(piece, encode_word);
    };
    const auto normalize = [&](Piece piece) -> absl::Status {
      ASSIGN_OR_RETURN(const NormalizedText normal, normalizer.Apply(piece));
      return added.after_normalization().Split(normal.piece(), ids,
                                               split_words);
    };
    return added.before_normalization().Split({text, /*starts_input=*/true},
                                              ids, normalize);
  }

  const tokenization::Vocabulary& vocabulary() const {
    return *std::visit([](const auto& any) { return &any.vocabulary(); },
                       model);
  }

  // Empty if no token has the id.
  std::string_view Spelling(TokenId id) const {
    const AddedToken* token = added.Get(id);
    if (token != nullptr) return token->text;
    return vocabulary().Spelling(id);
  }

  int id_limit() const {
    return std::max(vocabulary().id_limit(), added.id_limit());
  }

  AddedTokens added;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::variant<Bpe, Unigram> model;
  PostProcessor post_processor;
  Decoder decoder;
};

absl::StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromJson(
    std::string_view tokenizer_json) {
  return Load(tokenizer_json, "tokenizer.json");
}

absl::StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromAssets(
    const TextAssets& assets) {
  if (!assets.tokenizer_json.empty() || assets.tokenizer_model.empty()) {
    return FromJson(assets.tokenizer_json);
  }
  constexpr std::string_view kFile = "tokenizer.model";
  ASSIGN_OR_RETURN(
      SentencePieceModel model,
      WithContext(SentencePieceModel::Parse(assets.tokenizer_model), kFile));
  ASSIGN_OR_RETURN(SentencePieceSettings settings,
                   SentencePieceSettings::Read(assets));
  ASSIGN_OR_RETURN(
      const std::string json,
      WithContext(ToTokenizerJson(std::move(model), std::move(settings)),
                  kFile));
  return Load(json, kFile);
}

absl::StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::Load(
    std::string_view json, std::string_view file) {
  auto stages = std::make_unique<Stages>();
  RETURN_IF_ERROR(WithContext(stages->Read(json), file));
  return std::unique_ptr<Tokenizer>(new Tokenizer(std::move(stages)));
}

Tokenizer::Tokenizer(std::unique_ptr<const Stages> stages)
    : stages_(std::move(stages)) {}

Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(
    std::string_view text, bool add_special_tokens) const {
  if (text.size() > tokenization::kMaxTextBytes) {
    return Invalid("the text is longer than the limit of %d bytes",
                   tokenization::kMaxTextBytes);
  }
  if (const size_t valid = tokenization::ValidUtf8Length(text);
      valid != text.size()) {
    return Invalid("the text is not valid UTF-8 at byte %d", valid);
  }
  const auto& [before, after] = stages_->post_processor;
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = before;
  RETURN_IF_ERROR(std::visit(
      [&](const auto& model) { return stages_->Encode(model, text, ids); },
      stages_->model));
  if (add_special_tokens) ids.insert(ids.end(), after.begin(), after.end());
  return ids;
}

std::string Tokenizer::Decode(std::span<const TokenId> ids,
                              bool skip_special_tokens) const {
  std::string text;
  Stream stream(*this, skip_special_tokens);
  for (const TokenId id : ids) stream.Push(id, text);
  stream.Finish(text);
  return text;
}

std::string Tokenizer::TokenBytes(TokenId id) const {
  std::string spelling(stages_->Spelling(id));
  if (spelling.empty() || IsSpecial(id)) return spelling;
  return stages_->decoder.TokenBytes(std::move(spelling));
}

bool Tokenizer::IsSpecial(TokenId id) const {
  const AddedToken* added = stages_->added.Get(id);
  return added != nullptr && added->special;
}

std::optional<TokenId> Tokenizer::FindToken(std::string_view token) const {
  const std::optional<TokenId> added = stages_->added.Find(token);
  return added ? added : stages_->vocabulary().Find(token);
}

int Tokenizer::vocab_size() const { return stages_->id_limit(); }

Tokenizer::Stream::Stream(const Tokenizer& owner, bool skip_special_tokens)
    : owner_(&owner),
      skip_special_tokens_(skip_special_tokens),
      decoder_(
          std::make_unique<DecoderStream>(owner.stages_->decoder.NewStream())) {
}

Tokenizer::Stream::Stream(Stream&&) noexcept = default;
Tokenizer::Stream& Tokenizer::Stream::operator=(Stream&&) noexcept = default;
Tokenizer::Stream::~Stream() = default;

void Tokenizer::Stream::Push(TokenId id, std::string& text) {
  if (!skip_special_tokens_ || !owner_->IsSpecial(id)) Spell(id, text);
}

void Tokenizer::Stream::Spell(TokenId id, std::string& text) {
  const std::string_view spelling = owner_->stages_->Spelling(id);
  if (!spelling.empty()) decoder_->Push(spelling, text);
}

void Tokenizer::Stream::Finish(std::string& text) { decoder_->Finish(text); }

}  // namespace lockstep
