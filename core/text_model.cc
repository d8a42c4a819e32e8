#include "core/text_model.h"

#include "core/status_macros.h"

namespace lockstep {
namespace {

absl::Status Lacks(const char* method) {
  return Error(absl::StatusCode::kUnimplemented, "this backend has no %s",
               method);
}

}  // namespace

absl::StatusOr<std::vector<Classification>> TextModel::Classify(
    const std::vector<Prompt>& /*prompts*/,
    const GenerateOptions& /*options*/) {
  return Lacks("Classify");
}

absl::StatusOr<std::vector<BatchResult>> TextModel::BatchGenerate(
    const std::vector<Prompt>& /*prompts*/,
    const GenerateOptions& /*options*/) {
  return Lacks("BatchGenerate");
}

absl::StatusOr<AttentionSnapshot> TextModel::InspectAttention(
    const Prompt& /*prompt*/, const AttentionOptions& /*options*/) {
  return Lacks("InspectAttention");
}

absl::StatusOr<Tokenization> TextModel::Tokenize(
    const TokenizeInput& /*input*/, const TokenizeOptions& /*options*/) {
  return Lacks("Tokenize");
}

absl::StatusOr<std::string> TextModel::Detokenize(
    const std::vector<TokenId>& /*ids*/, bool /*skip_special_tokens*/) {
  return Lacks("Detokenize");
}

absl::StatusOr<ModelMetrics> TextModel::Metrics() const {
  return Lacks("Metrics");
}

absl::Status TextModel::Close() { return Lacks("Close"); }

}  // namespace lockstep
