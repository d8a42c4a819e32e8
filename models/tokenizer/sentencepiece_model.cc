#include "models/tokenizer/sentencepiece_model.h"

#include <bit>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "core/status_macros.h"
#include "google/protobuf/unknown_field_set.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

using google::protobuf::UnknownField;

absl::Status Damaged(std::string_view why) {
  return Invalid(
      "not a SentencePiece model, or a damaged one (%s); download it again",
      why);
}

// A Protobuf message, read by the field numbers of sentencepiece_model.proto.
class ProtoMessage {
 public:
  absl::Status Parse(std::string_view bytes) {
    if (fields_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      return absl::OkStatus();
    }
    return Damaged("it does not parse");
  }

  std::vector<std::string_view> Strings(int number) const {
    std::vector<std::string_view> values;
    ForEach(number, UnknownField::TYPE_LENGTH_DELIMITED,
            [&](const UnknownField& field) {
              values.emplace_back(field.length_delimited());
            });
    return values;
  }

  // Each leaves `value` as it is if the field is absent.
  void Read(int number, std::string& value) const {
    for (const std::string_view given : Strings(number)) value = given;
  }
  void Read(int number, float& value) const {
    ForEach(number, UnknownField::TYPE_FIXED32, [&](const UnknownField& field) {
      value = std::bit_cast<float>(field.fixed32());
    });
  }
  template <typename Integer>
  void Read(int number, Integer& value) const {
    ForEach(number, UnknownField::TYPE_VARINT, [&](const UnknownField& field) {
      value = static_cast<Integer>(field.varint());
    });
  }

 private:
  template <typename Visit>
  void ForEach(int number, UnknownField::Type type, Visit visit) const {
    for (int i = 0; i < fields_.field_count(); ++i) {
      const UnknownField& field = fields_.field(i);
      if (field.number() == number && field.type() == type) visit(field);
    }
  }

  google::protobuf::UnknownFieldSet fields_;
};

absl::Status RefuseOtherFormats(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs.github.com/")) {
    return Invalid("this is a Git LFS pointer; run `git lfs pull`");
  }
  // Each of its lines is a token in base64 and its rank, counted from 0.
  const std::string_view line = bytes.substr(0, bytes.find_first_of("\r\n"));
  if (line.ends_with("= 0")) {
    return Error(absl::StatusCode::kUnimplemented,
                 "this is a tiktoken file, not a SentencePiece model; put the "
                 "model's tokenizer.json beside it");
  }
  return absl::OkStatus();
}

absl::Status ReadPieces(const ProtoMessage& file, SentencePieceModel& model) {
  const std::vector<std::string_view> pieces = file.Strings(1);
  if (pieces.empty()) return Damaged("it has no pieces");
  model.tokens.reserve(pieces.size());  // So that `seen` stays valid.
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string_view bytes : pieces) {
    ProtoMessage piece;
    RETURN_IF_ERROR(piece.Parse(bytes));
    const size_t id = model.tokens.size();
    SentencePieceModel::Token& token = model.tokens.emplace_back();
    piece.Read(1, token.text);
    piece.Read(2, token.score);
    piece.Read(3, token.kind);
    if (token.text.size() > kMaxTokenBytes) {
      return Invalid("piece %d is longer than the limit of %d bytes", id,
                     kMaxTokenBytes);
    }
    if (token.text.empty() || !IsUtf8(token.text) ||
        !seen.insert(token.text).second) {
      return Damaged(
          absl::StrFormat("piece %d is empty, repeated or not UTF-8", id));
    }
    if (!std::isfinite(token.score)) {
      return Damaged(absl::StrFormat("piece %d has no finite score", id));
    }
  }
  return absl::OkStatus();
}

// The specs follow the pieces, so a file that ends after any piece lacks them.
absl::Status ParseSpec(const ProtoMessage& file, int number,
                       ProtoMessage& spec) {
  std::string merged;  // Protobuf merges the repeats of a message.
  const std::vector<std::string_view> parts = file.Strings(number);
  if (parts.empty()) return Damaged("it ends early");
  for (const std::string_view part : parts) merged += part;
  return spec.Parse(merged);
}

absl::Status ReadTrainerSpec(const ProtoMessage& file,
                             SentencePieceModel& model) {
  ProtoMessage spec;
  RETURN_IF_ERROR(ParseSpec(file, 2, spec));
  bool whitespace_as_suffix = false;
  spec.Read(3, model.algorithm);
  spec.Read(24, whitespace_as_suffix);
  spec.Read(35, model.byte_fallback);
  spec.Read(40, model.unknown.id);
  spec.Read(41, model.bos.id);
  spec.Read(42, model.eos.id);
  spec.Read(45, model.unknown.text);
  spec.Read(46, model.bos.text);
  spec.Read(47, model.eos.text);
  for (const auto* role : {&model.unknown, &model.bos, &model.eos}) {
    if (!IsUtf8(role->text)) {
      return Damaged("a special piece is not UTF-8");
    }
  }
  if (model.algorithm != SentencePieceModel::kUnigram &&
      model.algorithm != SentencePieceModel::kBpe) {
    return Error(
        absl::StatusCode::kUnimplemented,
        "its model_type is not supported; Lockstep reads bpe and unigram");
  }
  if (whitespace_as_suffix) {
    return Error(absl::StatusCode::kUnimplemented,
                 "treat_whitespace_as_suffix is not supported");
  }
  return absl::OkStatus();
}

absl::Status ReadNormalizerSpec(const ProtoMessage& file,
                                SentencePieceModel& model) {
  ProtoMessage spec;
  RETURN_IF_ERROR(ParseSpec(file, 3, spec));
  spec.Read(2, model.character_map);
  spec.Read(3, model.add_dummy_prefix);
  spec.Read(4, model.remove_extra_whitespaces);
  spec.Read(5, model.escape_whitespaces);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SentencePieceModel> SentencePieceModel::Parse(
    std::string_view bytes) {
  RETURN_IF_ERROR(RefuseOtherFormats(bytes));
  ProtoMessage file;
  RETURN_IF_ERROR(file.Parse(bytes));
  SentencePieceModel model;
  RETURN_IF_ERROR(ReadPieces(file, model));
  RETURN_IF_ERROR(ReadTrainerSpec(file, model));
  RETURN_IF_ERROR(ReadNormalizerSpec(file, model));
  return model;
}

}  // namespace lockstep::tokenization
