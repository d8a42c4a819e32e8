#include "services/router/backend_service.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/registry.h"
#include "core/status_macros.h"
#include "lockstep/v1/backend.grpc.pb.h"
#include "models/tokenizer/unicode.h"
#include "protos/codec/responses.h"
#include "services/router/blocking_calls.h"
#include "services/router/reactors.h"

namespace lockstep {
namespace {

constexpr int kConcurrentLoads = 4;

using BackendRpc = v1::Backend;
// clang-format off
using RawBackendService =
    BackendRpc::WithRawCallbackMethod_ListBackends<
    BackendRpc::WithRawCallbackMethod_ListModels<
    BackendRpc::WithRawCallbackMethod_LoadModel<
    BackendRpc::WithRawCallbackMethod_Discover<
    BackendRpc::Service>>>>;
// clang-format on

class BackendService final : public RawBackendService {
 public:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  BackendService(Reception reception, const ServedModels& models,
                 ModelHost& host)
      : reception_(reception), models_(models), host_(host) {}

  grpc::ServerUnaryReactor* ListBackends(Context* context, const Bytes* request,
                                         Bytes* response) override {
    return AnswerNow(*context, DescribeBackends(*context, *request), *response);
  }

  grpc::ServerUnaryReactor* ListModels(Context* context, const Bytes* request,
                                       Bytes* response) override {
    return AnswerNow(*context, DescribeModels(*context, *request), *response);
  }

  grpc::ServerUnaryReactor* LoadModel(Context* context, const Bytes* request,
                                      Bytes* response) override {
    return AnswerLater(*context,
                       Start(loads_, *context, *request, &BackendService::Load),
                       *response);
  }

  grpc::ServerUnaryReactor* Discover(Context* context, const Bytes* request,
                                     Bytes* response) override {
    return AnswerLater(
        *context, Start(searches_, *context, *request, &BackendService::Search),
        *response);
  }

 private:
  absl::StatusOr<v1::ListBackendsResponse> DescribeBackends(
      const Context& context, const Bytes& bytes) const {
    RETURN_IF_ERROR(
        reception_.Read<v1::ListBackendsRequest>(context, bytes).status());
    const BackendRegistry& registry = BackendRegistry::Global();
    // A router computes nothing, so it loads no driver.
    const auto preferred =
        registry.Default(&Backend::SeemsAvailable).value_or(nullptr);
    v1::ListBackendsResponse response;
    for (const std::shared_ptr<const Backend>& backend : registry.All()) {
      v1::BackendInfo& info = *response.add_backends();
      info.set_name(backend->Name());
      info.set_available(backend->SeemsAvailable());
      info.set_default_(backend == preferred);
    }
    return response;
  }

  absl::StatusOr<v1::ListModelsResponse> DescribeModels(
      const Context& context, const Bytes& bytes) const {
    RETURN_IF_ERROR(
        reception_.Read<v1::ListModelsRequest>(context, bytes).status());
    ASSIGN_OR_RETURN(const auto entries, models_.List());
    v1::ListModelsResponse response;
    for (const ServedModels::Entry& entry : entries) {
      v1::ServedModel& served = *response.add_models();
      served.set_name(entry.name);
      served.set_model_type(entry.model->Info().model_type);
      served.set_default_(entry.is_default);
    }
    return response;
  }

  // Runs an administrator's `method` among `calls`, whose queue limits it in
  // place of a ticket.
  template <typename Request, typename Response>
  absl::StatusOr<Admitted<Pending<Response>>> Start(
      BlockingCalls& calls, const Context& context, const Bytes& bytes,
      absl::StatusOr<Response> (BackendService::*method)(
          const Request&, const std::stop_token&)) {
    ASSIGN_OR_RETURN(
        Request request,
        reception_.Read<Request>(context, bytes, Role::kAdministrator));
    return Admitted<Pending<Response>>{
        .work = calls.Start<Response>(
            std::bind_front(method, this, std::move(request)))};
  }

  absl::StatusOr<v1::LoadModelResponse> Load(
      const v1::LoadModelRequest& request, const std::stop_token& stop) {
    const v1::LoadOptions& options = request.options();
    const ModelHost::LoadRequest asked{
        .path = request.path(),
        .name = request.name(),
        .backend = options.backend(),
        .context_length = options.context_length(),
        .parallel_slots = options.parallel_slots(),
        .threads = options.threads()};
    ASSIGN_OR_RETURN(const ModelHost::Loaded loaded, host_.Load(asked, stop));
    ASSIGN_OR_RETURN(const auto model, models_.Find(loaded.name));
    v1::LoadModelResponse response;
    *response.mutable_info() = codec::Encode(model->Info());
    response.set_started(loaded.started);
    return response;
  }

  absl::StatusOr<v1::DiscoverResponse> Search(
      const v1::DiscoverRequest& request, const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const std::vector<DiscoveredModel> models,
                     host_.Discover(request.path(), stop));
    v1::DiscoverResponse response;
    for (const DiscoveredModel& model : models) {
      const std::string& path = model.path.native();
      // No request could name it, and no client could parse the response.
      if (tokenization::ValidUtf8Length(path) != path.size()) continue;
      v1::DiscoveredModel& found = *response.add_models();
      found.set_path(path);
      found.set_model_type(model.model_type);
      found.set_quant_bits(model.quant_bits);
      found.set_quant_group(model.quant_group);
      found.set_num_files(model.num_files);
      found.set_format(model.format);
    }
    return response;
  }

  const Reception reception_;
  const ServedModels& models_;
  ModelHost& host_;
  // Apart, so that no load holds a search up. Last, since they use the rest.
  BlockingCalls loads_{kConcurrentLoads};
  BlockingCalls searches_{1};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBackendService(Reception reception,
                                                  const ServedModels& models,
                                                  ModelHost& host) {
  return std::make_unique<BackendService>(reception, models, host);
}

}  // namespace lockstep
