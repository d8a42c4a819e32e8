#include "models/tokenizer/sentencepiece_conversion.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/utf8.h"
#include "nlohmann/json.hpp"

namespace lockstep::tokenization {
namespace {

constexpr const char* kSpaceMarker = "▁";
// In the order in which those that are not pieces get their ids.
constexpr std::array kTokenRoles = {"bos_token", "eos_token", "unk_token",
                                    "sep_token", "pad_token", "cls_token",
                                    "mask_token"};

nlohmann::json StepOfType(const char* type) { return {{"type", type}}; }

nlohmann::json ReplaceStepOf(const char* kind, const char* from,
                             const char* to) {
  return {{"type", "Replace"}, {"pattern", {{kind, from}}}, {"content", to}};
}

nlohmann::json SequenceOf(const char* key, nlohmann::json steps) {
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

class SentencePieceConverter {
 public:
  SentencePieceConverter(SentencePieceModel model,
                         SentencePieceSettings settings)
      : model_(std::move(model)), settings_(std::move(settings)) {
    const std::vector<SavedToken> extra = ExtraTokens();  // By their old names.
    if (as_trained()) {
      if (model_.algorithm == Model::kBpe) RenamePieces();
    } else {
      UseRulesOfClass();
    }
    for (const Model::Token& token : model_.tokens) {
      ids_.emplace(token.text, static_cast<TokenId>(ids_.size()));
    }
    NameDefaultTokens();
    CollectAddedTokens(extra);
  }

  absl::StatusOr<std::string> Convert() const {
    if (ids_.size() < model_.tokens.size()) {
      return Invalid("two of its pieces are renamed to the same added token");
    }
    nlohmann::json file;
    if (model_.algorithm == Model::kBpe) {
      ASSIGN_OR_RETURN(file["model"], BpeModel());
    } else {
      file["model"] = UnigramModel();
    }
    file["added_tokens"] = AddedTokenList();
    file["normalizer"] = SequenceOf("normalizers", NormalizerSteps());
    file["pre_tokenizer"] = SequenceOf("pretokenizers", PreTokenizerSteps());
    file["post_processor"] = Template();
    file["decoder"] = SequenceOf("decoders", DecoderSteps());
    return file.dump();
  }

 private:
  using Model = SentencePieceModel;
  using enum SentencePieceSettings::Style;

  struct Added {
    TokenId id;
    SavedToken token;
  };

  bool as_trained() const { return settings_.style == kAsTrained; }

  void UseRulesOfClass() {
    model_.algorithm = Model::kBpe;
    model_.byte_fallback = true;
    model_.character_map.clear();
    model_.remove_extra_whitespaces = false;
    model_.escape_whitespaces = true;
    model_.add_dummy_prefix =
        settings_.style == kLlama && settings_.add_prefix_space;
  }

  // An added token with the id of a piece takes its place, unless a piece that
  // stays has its spelling. That is how placeholders are given a use.
  void RenamePieces() {
    absl::flat_hash_set<std::string> kept;
    for (TokenId id = 0; std::cmp_less(id, model_.tokens.size()); ++id) {
      if (!settings_.added.contains(id)) kept.insert(model_.tokens[id].text);
    }
    for (const auto& [id, token] : settings_.added) {
      if (std::cmp_less(id, model_.tokens.size()) && !token.content.empty() &&
          !kept.contains(token.content)) {
        model_.tokens[id].text = token.content;
      }
    }
  }

  void NameDefaultTokens() {
    const auto name = [&](const char* key, const std::string& content) {
      settings_.named.try_emplace(
          key, SavedToken{.content = content, .special = true});
    };
    if (as_trained()) {
      if (model_.bos.id >= 0) name("bos_token", model_.bos.text);
      if (model_.eos.id >= 0) name("eos_token", model_.eos.text);
      if (model_.unknown.id >= 0) name("unk_token", model_.unknown.text);
      return;
    }
    if (settings_.style == kGemma) {
      name("bos_token", "<bos>");
      name("eos_token", "<eos>");
      name("pad_token", "<pad>");
      name("mask_token", "<mask>");
    }
    name("bos_token", "<s>");
    name("eos_token", "</s>");
    name("unk_token", "<unk>");
  }

  // Empty if there is none.
  std::string Named(const char* key) const {
    const auto found = settings_.named.find(key);
    return found == settings_.named.end() ? "" : found->second.content;
  }

  std::vector<SavedToken> ExtraTokens() const {
    if (settings_.extra) return *settings_.extra;
    std::vector<SavedToken> tokens;
    for (const Model::Token& token : model_.tokens) {
      const bool control = token.kind == Model::kControl;
      if (control || (token.kind == Model::kUserDefined && !as_trained())) {
        tokens.push_back(
            {.content = token.text, .special = control, .normalized = false});
      }
    }
    return tokens;
  }

  // A token that is no piece gets the next id, whichever one its file states.
  // One that comes again takes the later flags, unless it was listed by id.
  void Add(const SavedToken& token) {
    if (token.content.empty()) return;
    const auto [place, fresh] =
        added_index_.try_emplace(token.content, added_.size());
    if (fresh) {
      const auto piece = ids_.find(token.content);
      added_.push_back(
          {piece == ids_.end() ? next_id_++ : piece->second, token});
    } else if (place->second >= listed_count_) {
      SavedToken& earlier = added_[place->second].token;
      const bool special = earlier.special || token.special;
      earlier = token;
      earlier.special = special;
    }
  }

  TokenId IdOfAdded(const std::string& content) const {
    return added_[added_index_.at(content)].id;
  }

  void CollectAddedTokens(const std::vector<SavedToken>& extra) {
    next_id_ = static_cast<TokenId>(model_.tokens.size());
    for (auto [id, token] : settings_.added) {
      if (as_trained() && model_.add_dummy_prefix) token.normalized = false;
      Add(token);
      if (!token.content.empty() && IdOfAdded(token.content) != id) {
        LogWarning("the added token %s states the id %d, but gets %d",
                   Quoted(token.content), id, IdOfAdded(token.content));
      }
    }
    listed_count_ = added_.size();
    for (const char* key : kTokenRoles) {
      if (settings_.named.contains(key)) Add(settings_.named.at(key));
    }
    for (const auto& [key, token] : settings_.named) {
      Add(token);
      if (token.content.empty()) continue;
      added_[added_index_.at(token.content)].token.special = true;
    }
    for (const SavedToken& token : extra) Add(token);
  }

  nlohmann::json AddedTokenList() const {
    nlohmann::json list = nlohmann::json::array();
    for (const auto& [id, token] : added_) {
      list.push_back({{"id", id},
                      {"content", token.content},
                      {"special", token.special},
                      {"normalized", token.normalized.value_or(!token.special)},
                      {"single_word", token.single_word},
                      {"lstrip", token.lstrip},
                      {"rstrip", token.rstrip}});
    }
    return list;
  }

  bool TakesPartInMerges(std::string_view text) const {
    const auto found = ids_.find(text);
    return found != ids_.end() &&
           (!as_trained() ||
            model_.tokens[found->second].kind == Model::kNormal);
  }

  // The file lists no merges: any two pieces merge that spell a third.
  absl::StatusOr<nlohmann::json> Merges() const {
    constexpr size_t kMaxBytes = size_t{64} << 20;
    std::vector<TokenId> ranked(model_.tokens.size());
    std::iota(ranked.begin(), ranked.end(), 0);
    // AutoTokenizer's Llama and Gemma classes go by id. But a file may give
    // low ids to pieces that it merges last, such as runs of spaces.
    if (as_trained() || model_.algorithm == Model::kBpe) {
      std::ranges::stable_sort(ranked, std::greater(), [&](TokenId id) {
        return model_.tokens[id].score;
      });
    }
    nlohmann::json merges = nlohmann::json::array();
    size_t bytes = 0;
    for (const TokenId id : ranked) {
      const std::string_view text = model_.tokens[id].text;
      if (!TakesPartInMerges(text)) continue;
      for (size_t cut = CharAt(text, 0).size; cut < text.size();
           cut += CharAt(text, cut).size) {
        const std::string_view left = text.substr(0, cut);
        const std::string_view right = text.substr(cut);
        if (!TakesPartInMerges(left) || !TakesPartInMerges(right)) continue;
        merges.push_back(nlohmann::json::array({left, right}));
        bytes += text.size();
      }
      if (bytes > kMaxBytes) {
        return Invalid("its merges are longer than the limit of %d bytes",
                       kMaxBytes);
      }
    }
    return merges;
  }

  // The pieces that are cut out of a text before the model sees it.
  std::vector<std::string_view> WholePieces() const {
    std::vector<std::string_view> pieces;
    for (const Model::Token& token : model_.tokens) {
      if (as_trained() && token.kind == Model::kUserDefined)
        pieces.emplace_back(token.text);
    }
    return pieces;
  }

  absl::StatusOr<nlohmann::json> BpeModel() const {
    nlohmann::json bpe = {{"type", "BPE"},
                          {"fuse_unk", true},
                          {"byte_fallback", model_.byte_fallback},
                          {"ignore_merges", !WholePieces().empty()}};
    if (as_trained()) bpe["unk_token"] = model_.unknown.text;
    if (settings_.style == kGemma) bpe["unk_token"] = Named("unk_token");
    nlohmann::json& vocab = bpe["vocab"];
    for (const auto& [text, id] : ids_) vocab[std::string(text)] = id;
    ASSIGN_OR_RETURN(bpe["merges"], Merges());
    return bpe;
  }

  nlohmann::json UnigramModel() const {
    nlohmann::json unigram = {{"type", "Unigram"},
                              {"unk_id", model_.unknown.id},
                              {"byte_fallback", model_.byte_fallback}};
    nlohmann::json& vocab = unigram["vocab"];
    for (const Model::Token& token : model_.tokens) {
      vocab.push_back(nlohmann::json::array({token.text, token.score}));
    }
    return unigram;
  }

  nlohmann::json NormalizerSteps() const {
    nlohmann::json steps = nlohmann::json::array();
    if (settings_.style == kLlama) return steps;  // Metaspace does it all.
    if (!model_.character_map.empty()) {
      steps.push_back(
          {{"type", "Precompiled"},
           {"precompiled_charsmap", absl::Base64Escape(model_.character_map)}});
    }
    if (model_.remove_extra_whitespaces) {
      // Looking behind keeps a run of spaces from being read once for each.
      steps.push_back(ReplaceStepOf("Regex", R"(\A +|(?<! ) +\z)", ""));
      steps.push_back(ReplaceStepOf("Regex", " {2,}", " "));
    }
    if (model_.escape_whitespaces) {
      steps.push_back(ReplaceStepOf("String", " ", kSpaceMarker));
    }
    if (model_.add_dummy_prefix && settings_.legacy) {
      // Metaspace adds no prefix to a text that starts with a space.
      steps.push_back(ReplaceStepOf("Regex", R"(\A▁)", "▁▁"));
    }
    return steps;
  }

  nlohmann::json PreTokenizerSteps() const {
    nlohmann::json steps = nlohmann::json::array();
    if (model_.add_dummy_prefix || settings_.style == kLlama) {
      const char* const scheme = settings_.legacy ? "always" : "first";
      steps.push_back(
          {{"type", "Metaspace"},
           {"replacement", kSpaceMarker},
           {"prepend_scheme", model_.add_dummy_prefix ? scheme : "never"},
           {"split", false}});
    }
    if (const auto pieces = WholePieces(); !pieces.empty()) {
      steps.push_back({{"type", "Split"},
                       {"pattern", {{"Strings", pieces}}},
                       {"behavior", "Isolated"}});
    }
    return steps;
  }

  nlohmann::json Template() const {
    nlohmann::json processor = StepOfType("TemplateProcessing");
    const auto append = [&](const char* key) {
      if (Named(key).empty()) return;
      processor["single"].push_back({{"SpecialToken", {{"id", key}}}});
      processor["special_tokens"][key]["ids"].push_back(IdOfAdded(Named(key)));
    };
    if (settings_.add_bos_token) append("bos_token");
    processor["single"].push_back({{"Sequence", {{"id", "A"}}}});
    if (settings_.add_eos_token) append("eos_token");
    return processor;
  }

  nlohmann::json DecoderSteps() const {
    nlohmann::json steps = nlohmann::json::array();
    steps.push_back(ReplaceStepOf("String", kSpaceMarker, " "));
    if (model_.byte_fallback) steps.push_back(StepOfType("ByteFallback"));
    steps.push_back(StepOfType("Fuse"));
    if (model_.add_dummy_prefix) {
      steps.push_back(
          {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    }
    return steps;
  }

  Model model_;
  SentencePieceSettings settings_;
  absl::flat_hash_map<std::string_view, TokenId> ids_;  // Of model_.tokens.
  std::vector<Added> added_;
  absl::flat_hash_map<std::string, size_t> added_index_;
  size_t listed_count_ = 0;  // Of added_, those from settings_.added.
  TokenId next_id_ = 0;
};

}  // namespace

absl::StatusOr<std::string> ToTokenizerJson(SentencePieceModel model,
                                            SentencePieceSettings settings) {
  return SentencePieceConverter(std::move(model), std::move(settings))
      .Convert();
}

}  // namespace lockstep::tokenization
