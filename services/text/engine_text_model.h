#ifndef LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
#define LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "core/text_model.h"
#include "services/text/pending.h"
#include "services/text/request_limits.h"
#include "services/text/series_names.h"
#include "services/text/text_support.h"

namespace lockstep {

// A TextModel that holds its tokenizer and chat template in this process.
class EngineTextModel : public TextModel {
 public:
  virtual TextSupport Support() const = 0;
  // What each image of an open request counts against --max-bulk-bytes.
  virtual int64_t BytesPerImage() const = 0;

  // The blocking methods in a form that returns at once, for a server that
  // spends no thread on a call. Metrics() does not block here.
  virtual Pending<std::vector<Classification>> StartClassify(
      std::vector<Prompt> prompts, GenerateOptions options) = 0;
  virtual Pending<std::vector<BatchResult>> StartBatchGenerate(
      std::vector<Prompt> prompts, GenerateOptions options) = 0;
  virtual Pending<AttentionSnapshot> StartInspectAttention(
      Prompt prompt, AttentionOptions options) = 0;
  virtual Pending<Tokenization> StartTokenize(TokenizeInput input,
                                              TokenizeOptions options) = 0;
  virtual Pending<std::string> StartDetokenize(std::vector<TokenId> ids,
                                               bool skip_special_tokens) = 0;
};

// The TextModel over an engine, local or remote. It loads the engine's
// tokenizer, chat template and generation config; errors name the file.
absl::StatusOr<std::unique_ptr<EngineTextModel>> MakeTextModel(
    std::shared_ptr<Engine> engine, const RequestLimits& limits = {},
    SeriesNames names = SeriesNames::kOwn);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_ENGINE_TEXT_MODEL_H_
