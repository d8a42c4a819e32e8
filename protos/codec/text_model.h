#ifndef LOCKSTEP_PROTOS_CODEC_TEXT_MODEL_H_
#define LOCKSTEP_PROTOS_CODEC_TEXT_MODEL_H_

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/stream_chunk.h"
#include "core/text_model.h"
#include "lockstep/v1/text_model.pb.h"

// Converts between the contract in core/ and the messages of lockstep.v1. The
// router and the remote backend each use one direction of every pair.
namespace lockstep::codec {

v1::GenerateOptions Encode(const GenerateOptions& options);
GenerateOptions Decode(const v1::GenerateOptions& options);

v1::Message Encode(const Message& message);
Message Decode(const v1::Message& message);

v1::InfoResponse Encode(const ModelInfo& info);
ModelInfo Decode(const v1::InfoResponse& info);

void EncodePrompt(const Prompt& prompt, v1::GenerateRequest& request);
// InvalidArgument if the request has both kinds of prompt.
absl::StatusOr<Prompt> DecodePrompt(const v1::GenerateRequest& request);

// `Response` is v1::GenerateResponse or v1::ChatResponse. A failed outcome is
// left out, since it travels as the call's status.
template <typename Response>
Response EncodeChunk(const StreamChunk& chunk);
template <typename Response>
StreamChunk DecodeChunk(const Response& response);

}  // namespace lockstep::codec

#endif  // LOCKSTEP_PROTOS_CODEC_TEXT_MODEL_H_
