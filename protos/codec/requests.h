#ifndef LOCKSTEP_PROTOS_CODEC_REQUESTS_H_
#define LOCKSTEP_PROTOS_CODEC_REQUESTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"
#include "lockstep/v1/text_model.pb.h"

// Converts between the arguments of the contract in core/ and the requests of
// lockstep.v1. The remote backend encodes, and the router decodes. A request's
// `model` is left to them. Errors are InvalidArgument, for two kinds of input
// at once or an enum value that has no name.
namespace lockstep::codec {

template <typename Input, typename Options>
struct Arguments {
  Input input;
  Options options;
};

// Only EncodeChat() carries `tools`, `tool_use` and `template_kwargs_json`.

v1::GenerateRequest EncodeGenerate(const Prompt& prompt,
                                   const GenerateOptions& options);
absl::StatusOr<Arguments<Prompt, GenerateOptions>> Decode(
    const v1::GenerateRequest& request);

v1::ChatRequest EncodeChat(const std::vector<Message>& messages,
                           const GenerateOptions& options);
absl::StatusOr<Arguments<std::vector<Message>, GenerateOptions>> Decode(
    const v1::ChatRequest& request);

// For these two, the prompts must all be text or all be ids.

v1::ClassifyRequest EncodeClassify(const std::vector<Prompt>& prompts,
                                   const GenerateOptions& options);
absl::StatusOr<Arguments<std::vector<Prompt>, GenerateOptions>> Decode(
    const v1::ClassifyRequest& request);

v1::BatchGenerateRequest EncodeBatchGenerate(const std::vector<Prompt>& prompts,
                                             const GenerateOptions& options);
absl::StatusOr<Arguments<std::vector<Prompt>, GenerateOptions>> Decode(
    const v1::BatchGenerateRequest& request);

v1::InspectAttentionRequest EncodeInspectAttention(
    const Prompt& prompt, const AttentionOptions& options);
absl::StatusOr<Arguments<Prompt, AttentionOptions>> Decode(
    const v1::InspectAttentionRequest& request);

v1::TokenizeRequest EncodeTokenize(const TokenizeInput& input,
                                   const TokenizeOptions& options);
absl::StatusOr<Arguments<TokenizeInput, TokenizeOptions>> Decode(
    const v1::TokenizeRequest& request);

v1::DetokenizeRequest EncodeDetokenize(const std::vector<TokenId>& ids,
                                       bool skip_special_tokens);
absl::StatusOr<Arguments<std::vector<TokenId>, bool>> Decode(
    const v1::DetokenizeRequest& request);

}  // namespace lockstep::codec

#endif  // LOCKSTEP_PROTOS_CODEC_REQUESTS_H_
