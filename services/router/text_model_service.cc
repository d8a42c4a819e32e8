#include "services/router/text_model_service.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "lockstep/v1/text_model.pb.h"
#include "protos/codec/requests.h"
#include "protos/codec/responses.h"
#include "services/router/blocking_calls.h"
#include "services/router/guarded_service.h"
#include "services/router/responders.h"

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

class TextModelService final : public GuardedService {
 public:
  TextModelService(FrontState& state, ModelHost& host, bool listens_locally)
      : GuardedService("lockstep.v1.TextModel", state, listens_locally),
        state_(state),
        host_(host) {
    using Model = EngineTextModel;
    constexpr Role kUser = Role::kUser;
    Add<v1::GenerateRequest>(
        "Generate", kUser, [this](const auto& request, const std::string& id) {
          return WriteTokens(Start(request, &Model::Generate, id),
                             SerializeChunk<v1::GenerateResponse>);
        });
    Add<v1::ChatRequest>("Chat", kUser,
                         [this](const auto& request, const std::string& id) {
                           return WriteTokens(Start(request, &Model::Chat, id),
                                              SerializeChunk<v1::ChatResponse>);
                         });
    Add<v1::ClassifyRequest>(
        "Classify", kUser, [this](const auto& request, const std::string& id) {
          return WriteParts(Start(request, &Model::StartClassify, id));
        });
    Add<v1::BatchGenerateRequest>(
        "BatchGenerate", kUser,
        [this](const auto& request, const std::string& id) {
          return AnswerLater(Start(request, &Model::StartBatchGenerate, id));
        });
    Add<v1::InspectAttentionRequest>(
        "InspectAttention", kUser, [this](const auto& request) {
          return WriteParts(Start(request, &Model::StartInspectAttention));
        });
    Add<v1::InfoRequest>("Info", kUser, [this](const auto& request) {
      return AnswerNow(Describe(request));
    });
    Add<v1::MetricsRequest>("Metrics", kUser, [this](const auto& request) {
      return AnswerNow(Report(request));
    });
    Add<v1::TokenizeRequest>("Tokenize", kUser, [this](const auto& request) {
      return AnswerLater(Start(request, &Model::StartTokenize));
    });
    Add<v1::DetokenizeRequest>(
        "Detokenize", kUser, [this](const auto& request) {
          return AnswerLater(Start(request, &Model::StartDetokenize));
        });
    Add<v1::CloseRequest>("Close", Role::kAdministrator,
                          [this](const auto& request) {
                            return AnswerLater(StartClose(request));
                          });
  }

 private:
  // Calls `method` of the model that the request names, with its arguments.
  template <typename Request, typename Work, typename Model, typename Input,
            typename Options>
  absl::StatusOr<Admitted<Work>> Start(const Request& request,
                                       Work (Model::*method)(Input, Options),
                                       const std::string& request_id = {}) {
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    ASSIGN_OR_RETURN(Admission::Ticket ticket,
                     state_.admission.Admit(CountRequests(request)));
    ASSIGN_OR_RETURN(auto arguments, codec::Decode(request));
    if constexpr (std::is_same_v<Options, GenerateOptions>) {
      arguments.options.request_id = request_id;
    }
    return Admitted<Work>{
        std::move(ticket),
        std::invoke(method, *model, std::move(arguments.input),
                    std::move(arguments.options))};
  }

  absl::StatusOr<v1::InfoResponse> Describe(
      const v1::InfoRequest& request) const {
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    return codec::Encode(model->Info());
  }

  absl::StatusOr<v1::MetricsResponse> Report(
      const v1::MetricsRequest& request) const {
    ASSIGN_OR_RETURN(const auto model, state_.models.Find(request.model()));
    ASSIGN_OR_RETURN(const ModelMetrics metrics, model->Metrics());
    return codec::Encode(metrics);
  }

  // It takes no ticket, so that it works on a server that is full.
  absl::StatusOr<Admitted<Pending<v1::CloseResponse>>> StartClose(
      const v1::CloseRequest& request) {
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

  FrontState& state_;
  ModelHost& host_;
  BlockingCalls closings_{1};  // Last, since its calls use the rest.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTextModelService(FrontState& state,
                                                    ModelHost& host,
                                                    bool listens_locally) {
  return std::make_unique<TextModelService>(state, host, listens_locally);
}

}  // namespace lockstep
