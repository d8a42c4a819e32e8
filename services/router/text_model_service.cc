#include "services/router/text_model_service.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "lockstep/v1/text_model.grpc.pb.h"
#include "protos/codec/requests.h"
#include "protos/codec/responses.h"
#include "services/router/blocking_calls.h"
#include "services/router/reactors.h"

namespace lockstep {
namespace {

// Each prompt of a batch is a request.
template <typename Request>
int64_t CountRequests(const Request& request) {
  if constexpr (requires { request.prompts(); }) {
    return std::max(1, request.prompts_size() + request.prompt_ids_size());
  } else {
    return 1;
  }
}

template <typename Response>
grpc::ByteBuffer SerializeChunk(const StreamChunk& chunk) {
  return Serialize(codec::EncodeChunk<Response>(chunk));
}

using TextRpc = v1::TextModel;
// clang-format off
using RawTextModelService =
    TextRpc::WithRawCallbackMethod_Generate<
    TextRpc::WithRawCallbackMethod_Chat<
    TextRpc::WithRawCallbackMethod_Classify<
    TextRpc::WithRawCallbackMethod_BatchGenerate<
    TextRpc::WithRawCallbackMethod_InspectAttention<
    TextRpc::WithRawCallbackMethod_Info<
    TextRpc::WithRawCallbackMethod_Metrics<
    TextRpc::WithRawCallbackMethod_Tokenize<
    TextRpc::WithRawCallbackMethod_Detokenize<
    TextRpc::WithRawCallbackMethod_Close<
    TextRpc::Service>>>>>>>>>>;
// clang-format on

class TextModelService final : public RawTextModelService {
 public:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  TextModelService(Reception reception, FrontState& state, ModelHost& host)
      : reception_(reception), state_(state), host_(host) {}

  ByteWriter* Generate(Context* context, const Bytes* request) override {
    return WriteTokens(Start<v1::GenerateRequest>(*context, *request,
                                                  &EngineTextModel::Generate),
                       SerializeChunk<v1::GenerateResponse>);
  }

  ByteWriter* Chat(Context* context, const Bytes* request) override {
    return WriteTokens(
        Start<v1::ChatRequest>(*context, *request, &EngineTextModel::Chat),
        SerializeChunk<v1::ChatResponse>);
  }

  ByteWriter* Classify(Context* context, const Bytes* request) override {
    return WriteParts(Start<v1::ClassifyRequest>(
        *context, *request, &EngineTextModel::StartClassify));
  }

  grpc::ServerUnaryReactor* BatchGenerate(Context* context,
                                          const Bytes* request,
                                          Bytes* response) override {
    return AnswerLater(
        *context,
        Start<v1::BatchGenerateRequest>(*context, *request,
                                        &EngineTextModel::StartBatchGenerate),
        *response);
  }

  ByteWriter* InspectAttention(Context* context,
                               const Bytes* request) override {
    return WriteParts(Start<v1::InspectAttentionRequest>(
        *context, *request, &EngineTextModel::StartInspectAttention));
  }

  grpc::ServerUnaryReactor* Info(Context* context, const Bytes* request,
                                 Bytes* response) override {
    return AnswerNow(*context, Describe(*context, *request), *response);
  }

  grpc::ServerUnaryReactor* Metrics(Context* context, const Bytes* request,
                                    Bytes* response) override {
    return AnswerNow(*context, Report(*context, *request), *response);
  }

  grpc::ServerUnaryReactor* Tokenize(Context* context, const Bytes* request,
                                     Bytes* response) override {
    return AnswerLater(*context,
                       Start<v1::TokenizeRequest>(
                           *context, *request, &EngineTextModel::StartTokenize),
                       *response);
  }

  grpc::ServerUnaryReactor* Detokenize(Context* context, const Bytes* request,
                                       Bytes* response) override {
    return AnswerLater(
        *context,
        Start<v1::DetokenizeRequest>(*context, *request,
                                     &EngineTextModel::StartDetokenize),
        *response);
  }

  grpc::ServerUnaryReactor* Close(Context* context, const Bytes* request,
                                  Bytes* response) override {
    return AnswerLater(*context, StartClose(*context, *request), *response);
  }

 private:
  // Calls `method` of the model that the request names, with its arguments.
  template <typename Request, typename Work, typename Model, typename Input,
            typename Options>
  absl::StatusOr<Admitted<Work>> Start(const Context& context,
                                       const Bytes& bytes,
                                       Work (Model::*method)(Input, Options)) {
    ASSIGN_OR_RETURN(const auto request,
                     reception_.Read<Request>(context, bytes));
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    ASSIGN_OR_RETURN(Admission::Ticket ticket,
                     state_.admission.Admit(CountRequests(request)));
    ASSIGN_OR_RETURN(auto arguments, codec::Decode(request));
    return Admitted<Work>{
        std::move(ticket),
        std::invoke(method, *model, std::move(arguments.input),
                    std::move(arguments.options))};
  }

  absl::StatusOr<v1::InfoResponse> Describe(const Context& context,
                                            const Bytes& bytes) const {
    ASSIGN_OR_RETURN(const auto request,
                     reception_.Read<v1::InfoRequest>(context, bytes));
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    return codec::Encode(model->Info());
  }

  absl::StatusOr<v1::MetricsResponse> Report(const Context& context,
                                             const Bytes& bytes) const {
    ASSIGN_OR_RETURN(const auto request,
                     reception_.Read<v1::MetricsRequest>(context, bytes));
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    ASSIGN_OR_RETURN(const ModelMetrics metrics, model->Metrics());
    return codec::Encode(metrics);
  }

  // It takes no ticket, so that it works on a server that is full.
  absl::StatusOr<Admitted<Pending<v1::CloseResponse>>> StartClose(
      const Context& context, const Bytes& bytes) {
    ASSIGN_OR_RETURN(const auto request,
                     reception_.Read<v1::CloseRequest>(context, bytes,
                                                       Role::kAdministrator));
    const auto close = [this,
                        name = request.model()](const std::stop_token& /*stop*/)
        -> absl::StatusOr<v1::CloseResponse> {
      ASSIGN_OR_RETURN(const bool unloaded, host_.Close(name));
      v1::CloseResponse response;
      response.set_unloaded(unloaded);
      return response;
    };
    return Admitted<Pending<v1::CloseResponse>>{
        .work = closings_.Start<v1::CloseResponse>(close)};
  }

  const Reception reception_;
  FrontState& state_;
  ModelHost& host_;
  BlockingCalls closings_{1};  // Last, since its calls use the rest.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTextModelService(Reception reception,
                                                    FrontState& state,
                                                    ModelHost& host) {
  return std::make_unique<TextModelService>(reception, state, host);
}

}  // namespace lockstep
