#ifndef LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_MODEL_H_
#define LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_MODEL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lockstep::tokenization {

// What encoding needs of a tokenizer.model, with SentencePiece's defaults.
//
// The distribution's libsentencepiece cannot read it for us: it exports a
// Protobuf of its own, and a program that also has gRPC's crashes.
struct SentencePieceModel {
  enum Algorithm : uint8_t { kUnigram = 1, kBpe = 2 };
  enum Kind : uint8_t {
    kNormal = 1,
    kUnknown,
    kControl,
    kUserDefined,
    kUnused,
    kByte
  };

  struct Token {
    std::string text;  // Valid UTF-8, not empty, and unlike every other.
    float score = 0;
    Kind kind = kNormal;
  };

  // A token with a role.
  struct Role {
    int id;  // Negative if the model has none.
    std::string text;
  };

  // An error says what else the file is, where that can be told.
  static absl::StatusOr<SentencePieceModel> Parse(std::string_view bytes);

  std::vector<Token> tokens;  // By id.
  Algorithm algorithm = kUnigram;
  bool byte_fallback = false;
  Role unknown = {0, "<unk>"};
  Role bos = {1, "<s>"};
  Role eos = {2, "</s>"};

  std::string character_map;
  bool add_dummy_prefix = true;
  bool remove_extra_whitespaces = true;
  bool escape_whitespaces = true;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_MODEL_H_
