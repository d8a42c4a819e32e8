#ifndef LOCKSTEP_PROTOS_CODEC_RESPONSES_H_
#define LOCKSTEP_PROTOS_CODEC_RESPONSES_H_

#include <string>
#include <vector>

#include "core/attention_snapshot.h"
#include "core/metrics.h"
#include "core/stream_chunk.h"
#include "core/text_model.h"
#include "lockstep/v1/text_model.pb.h"

// Converts between the results of the contract in core/ and the responses of
// lockstep.v1. The router encodes, and the remote backend decodes.
namespace lockstep::codec {

// `Response` is v1::GenerateResponse or v1::ChatResponse. A failed outcome is
// left out, since it travels as the call's status.
template <typename Response>
Response EncodeChunk(const StreamChunk& chunk);
template <typename Response>
StreamChunk DecodeChunk(const Response& response);

v1::BatchGenerateResponse Encode(const std::vector<BatchResult>& results);
std::vector<BatchResult> Decode(const v1::BatchGenerateResponse& response);

v1::InfoResponse Encode(const ModelInfo& info);
ModelInfo Decode(const v1::InfoResponse& info);

v1::MetricsResponse Encode(const ModelMetrics& metrics);
ModelMetrics Decode(const v1::MetricsResponse& metrics);

v1::TokenizeResponse Encode(const Tokenization& tokens);
Tokenization Decode(const v1::TokenizeResponse& tokens);

v1::DetokenizeResponse Encode(const std::string& text);
std::string Decode(const v1::DetokenizeResponse& response);

// These two results travel in parts, a message each.

int CountParts(const std::vector<Classification>& results);
v1::ClassifyResponse EncodePart(const std::vector<Classification>& results,
                                int index);
void AppendPart(const v1::ClassifyResponse& part,
                std::vector<Classification>& results);

int CountParts(const AttentionSnapshot& snapshot);
v1::InspectAttentionResponse EncodePart(const AttentionSnapshot& snapshot,
                                        int index);
void AppendPart(const v1::InspectAttentionResponse& part,
                AttentionSnapshot& snapshot);

}  // namespace lockstep::codec

#endif  // LOCKSTEP_PROTOS_CODEC_RESPONSES_H_
