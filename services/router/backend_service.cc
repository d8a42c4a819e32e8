#include "services/router/backend_service.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/registry.h"
#include "core/status_macros.h"
#include "lockstep/v1/backend.pb.h"
#include "models/tokenizer/unicode.h"
#include "protos/codec/responses.h"
#include "services/router/blocking_calls.h"
#include "services/router/guarded_service.h"
#include "services/router/responders.h"

namespace lockstep {
namespace {

constexpr int kConcurrentLoads = 4;

class BackendService final : public GuardedService {
 public:
  BackendService(const FrontState& state, ModelHost& host, bool listens_locally)
      : GuardedService("lockstep.v1.Backend", state, listens_locally),
        models_(state.models),
        host_(host) {
    Add<v1::ListBackendsRequest>(
        "ListBackends", Role::kUser,
        [](const auto& /*request*/) { return AnswerWith(DescribeBackends()); });
    Add<v1::ListModelsRequest>("ListModels", Role::kUser,
                               [this](const auto& /*request*/) {
                                 return AnswerNow(DescribeModels());
                               });
    Add<v1::LoadModelRequest>(
        "LoadModel", Role::kAdministrator, [this](const auto& request) {
          return Start(loads_, request, &BackendService::Load);
        });
    Add<v1::DiscoverRequest>(
        "Discover", Role::kAdministrator, [this](const auto& request) {
          return Start(searches_, request, &BackendService::Search);
        });
  }

 private:
  static v1::ListBackendsResponse DescribeBackends() {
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

  absl::StatusOr<v1::ListModelsResponse> DescribeModels() const {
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
  std::unique_ptr<Responder> Start(
      BlockingCalls& calls, const Request& request,
      absl::StatusOr<Response> (BackendService::*method)(
          const Request&, const std::stop_token&)) {
    return AnswerLater<Response>(Admitted<Pending<Response>>{
        .work = calls.Start<Response>(std::bind_front(method, this, request))});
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
      if (!tokenization::IsUtf8(path)) continue;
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

  const ServedModels& models_;
  ModelHost& host_;
  // Apart, so that no load holds a search up. Last, since they use the rest.
  BlockingCalls loads_{kConcurrentLoads};
  BlockingCalls searches_{1};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBackendService(const FrontState& state,
                                                  ModelHost& host,
                                                  bool listens_locally) {
  return std::make_unique<BackendService>(state, host, listens_locally);
}

}  // namespace lockstep
