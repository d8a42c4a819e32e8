#ifndef LOCKSTEP_PROTOS_CODEC_FIELDS_H_
#define LOCKSTEP_PROTOS_CODEC_FIELDS_H_

#include <type_traits>
#include <vector>

#include "core/stream_chunk.h"
#include "lockstep/v1/text_model.pb.h"

// What the conversions of requests and of responses share.
namespace lockstep::codec {

template <typename Field>
std::vector<typename Field::value_type> ToVector(const Field& field) {
  return {field.begin(), field.end()};
}

template <typename T, typename Field>
void AddAll(const std::vector<T>& values, Field* field) {
  field->Add(values.begin(), values.end());
}

template <typename T, typename Field, typename Encoder>
void EncodeEach(const std::vector<T>& values, Encoder encode, Field* field) {
  for (const T& value : values) *field->Add() = encode(value);
}

template <typename Field, typename Decoder>
auto DecodeEach(const Field& field, Decoder decode) {
  std::vector<std::invoke_result_t<Decoder, typename Field::value_type>> values;
  values.reserve(field.size());
  for (const auto& message : field) values.push_back(decode(message));
  return values;
}

inline v1::ToolCall EncodeToolCall(const ToolCall& call) {
  v1::ToolCall out;
  out.set_id(call.id);
  out.set_name(call.name);
  out.set_arguments_json(call.arguments_json);
  return out;
}

inline ToolCall DecodeToolCall(const v1::ToolCall& call) {
  return {.id = call.id(),
          .name = call.name(),
          .arguments_json = call.arguments_json()};
}

}  // namespace lockstep::codec

#endif  // LOCKSTEP_PROTOS_CODEC_FIELDS_H_
