#include "services/backends/remote_handle.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "lockstep/v1/text_model.grpc.pb.h"
#include "protos/codec/requests.h"
#include "protos/codec/responses.h"
#include "services/backends/remote_calls.h"
#include "services/backends/sendable.h"

namespace lockstep {
namespace {

class RemoteHandle final : public TextModel {
 public:
  using Stub = v1::TextModel::Stub;

  RemoteHandle(const std::shared_ptr<grpc::Channel>& channel,
               const std::string& api_key, ModelInfo info, bool close_unloads)
      : stub_(v1::TextModel::NewStub(channel)),
        info_(std::move(info)),
        close_unloads_(close_unloads),
        unloading_(api_key),
        calls_(api_key) {}

  TokenStream Generate(Prompt prompt, GenerateOptions options) override {
    absl::Status status = calls_.CheckOpen();
    status.Update(CheckSendable(options, Method::kGenerate));
    status.Update(CheckSendable(prompt));
    if (!status.ok()) return FailedStream(status);
    const auto request = Addressed(codec::EncodeGenerate(prompt, options));
    return calls_.Stream<v1::GenerateResponse>(
        info_.fingerprint, [&](auto* context, auto* reader) {
          NameRequest(options.request_id, *context);
          stub_->async()->Generate(context, &request, reader);
        });
  }

  TokenStream Chat(std::vector<Message> messages,
                   GenerateOptions options) override {
    absl::Status status = calls_.CheckOpen();
    status.Update(CheckSendable(messages, options));
    if (!status.ok()) return FailedStream(status);
    const auto request = Addressed(codec::EncodeChat(messages, options));
    return calls_.Stream<v1::ChatResponse>(
        info_.fingerprint, [&](auto* context, auto* reader) {
          NameRequest(options.request_id, *context);
          stub_->async()->Chat(context, &request, reader);
        });
  }

  const ModelInfo& Info() const override { return info_; }

  absl::StatusOr<std::vector<Classification>> Classify(
      const std::vector<Prompt>& prompts,
      const GenerateOptions& options) override {
    RETURN_IF_ERROR(CheckSendable(options, Method::kClassify));
    const UniformPrompts batch = MakeUniform(prompts);
    if (!batch.errors.empty()) {
      const auto& [index, error] = *batch.errors.begin();
      if (prompts.size() == 1) return error;
      return WithContext(error, absl::StrFormat("prompts[%d]", index));
    }
    return ReadParts<std::vector<Classification>>(
        &Stub::Classify, codec::EncodeClassify(batch.prompts, options),
        options.request_id);
  }

  absl::StatusOr<std::vector<BatchResult>> BatchGenerate(
      const std::vector<Prompt>& prompts,
      const GenerateOptions& options) override {
    RETURN_IF_ERROR(CheckSendable(options, Method::kGenerate));
    const UniformPrompts batch = MakeUniform(prompts);
    ASSIGN_OR_RETURN(std::vector<BatchResult> results,
                     Ask<std::vector<BatchResult>>(
                         &Stub::BatchGenerate,
                         codec::EncodeBatchGenerate(batch.prompts, options),
                         options.request_id));
    if (results.size() != prompts.size()) {
      return Error(absl::StatusCode::kInternal,
                   "the server gave %d results for %d prompts", results.size(),
                   prompts.size());
    }
    for (const BatchResult& result : results) {
      RETURN_IF_ERROR(CheckSameModel(info_.fingerprint, result.outcome));
    }
    for (const auto& [index, error] : batch.errors) {
      results[index].outcome = Outcome{.status = error};
    }
    return results;
  }

  absl::StatusOr<AttentionSnapshot> InspectAttention(
      const Prompt& prompt, const AttentionOptions& options) override {
    RETURN_IF_ERROR(CheckSendable(prompt));
    return ReadParts<AttentionSnapshot>(
        &Stub::InspectAttention,
        codec::EncodeInspectAttention(prompt, options));
  }

  absl::StatusOr<Tokenization> Tokenize(
      const TokenizeInput& input, const TokenizeOptions& options) override {
    RETURN_IF_ERROR(CheckSendable(input, options));
    return Ask<Tokenization>(&Stub::Tokenize,
                             codec::EncodeTokenize(input, options));
  }

  absl::StatusOr<std::string> Detokenize(const std::vector<TokenId>& ids,
                                         bool skip_special_tokens) override {
    return Ask<std::string>(&Stub::Detokenize,
                            codec::EncodeDetokenize(ids, skip_special_tokens));
  }

  absl::StatusOr<ModelMetrics> Metrics() const override {
    return Ask<ModelMetrics>(&Stub::Metrics, v1::MetricsRequest());
  }

  // If unloading fails, another call tries again.
  absl::Status Close() override {
    calls_.Close();
    const std::lock_guard lock(close_mutex_);
    if (!close_unloads_) return absl::OkStatus();
    const absl::Status status = UnloadUnlessReplaced();
    // Someone else may have unloaded it.
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
    close_unloads_ = false;
    return absl::OkStatus();
  }

 private:
  // Prompts of one kind, as a request needs them.
  struct UniformPrompts {
    std::vector<Prompt> prompts;
    // By index. An empty prompt stands in for each, and fails on the server.
    std::map<size_t, absl::Status> errors;
  };

  absl::Status UnloadUnlessReplaced() {
    v1::InfoResponse served;
    RETURN_IF_ERROR(unloading_.Block([&](auto* context) {
      return stub_->Info(context, Addressed(v1::InfoRequest()), &served);
    }));
    if (served.fingerprint() != info_.fingerprint) return absl::OkStatus();
    return unloading_.Block([&](auto* context) {
      v1::CloseResponse response;
      return stub_->Close(context, Addressed(v1::CloseRequest()), &response);
    });
  }

  // If the prompts cannot all go as text, the router tokenizes the texts first.
  UniformPrompts MakeUniform(const std::vector<Prompt>& prompts) {
    UniformPrompts batch{.prompts = prompts};
    const auto goes_as_text = [](const Prompt& prompt) {
      return std::holds_alternative<std::string>(prompt) &&
             CheckSendable(prompt).ok();
    };
    if (std::ranges::all_of(prompts, goes_as_text)) return batch;
    for (size_t i = 0; i < prompts.size(); ++i) {
      const auto* text = std::get_if<std::string>(&prompts[i]);
      if (text == nullptr) continue;
      const absl::StatusOr<Tokenization> tokens = Tokenize(*text, {});
      if (!tokens.ok()) batch.errors[i] = tokens.status();
      batch.prompts[i] = tokens.value_or(Tokenization()).ids;
    }
    return batch;
  }

  template <typename Request>
  Request Addressed(Request request) const {
    request.set_model(info_.name);
    return request;
  }

  template <typename Result, typename Request, typename Response>
  absl::StatusOr<Result> Ask(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                          const Request&,
                                                          Response*),
                             Request request,
                             const std::string& request_id = {}) const {
    Response response;
    RETURN_IF_ERROR(calls_.Block([&](grpc::ClientContext* context) {
      NameRequest(request_id, *context);
      return (*stub_.*method)(context, Addressed(std::move(request)),
                              &response);
    }));
    return codec::Decode(response);
  }

  template <typename Result, typename Request, typename Part>
  absl::StatusOr<Result> ReadParts(std::unique_ptr<grpc::ClientReader<Part>> (
                                       Stub::*method)(grpc::ClientContext*,
                                                      const Request&),
                                   Request request,
                                   const std::string& request_id = {}) const {
    Result result;
    RETURN_IF_ERROR(calls_.Block([&](grpc::ClientContext* context) {
      NameRequest(request_id, *context);
      const auto reader =
          (*stub_.*method)(context, Addressed(std::move(request)));
      for (Part part; reader->Read(&part);) codec::AppendPart(part, result);
      return reader->Finish();
    }));
    return result;
  }

  const std::unique_ptr<Stub> stub_;
  const ModelInfo info_;
  std::mutex close_mutex_;
  bool close_unloads_;
  // Last, since the calls use the stub.
  RemoteCalls unloading_;
  mutable RemoteCalls calls_;
};

}  // namespace

std::unique_ptr<TextModel> MakeRemoteHandle(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& api_key,
    ModelInfo info, bool close_unloads) {
  return std::make_unique<RemoteHandle>(channel, api_key, std::move(info),
                                        close_unloads);
}

}  // namespace lockstep
