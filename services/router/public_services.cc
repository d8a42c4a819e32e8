#include "services/router/public_services.h"

#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "lockstep/v1/backend.grpc.pb.h"
#include "lockstep/v1/text_model.grpc.pb.h"
#include "protos/codec/text_model.h"
#include "protos/rpc/status.h"

namespace lockstep {
namespace {

// An empty message or image is 2 bytes on the wire, and dozens once copied.
constexpr int kMaxMessages = 65'536;
constexpr int kMaxImages = 1024;

absl::Status CheckCounts(const v1::ChatRequest& request) {
  if (request.messages_size() > kMaxMessages) {
    return Invalid("there are %d messages, over the limit of %d",
                   request.messages_size(), kMaxMessages);
  }
  int images = 0;
  for (const v1::Message& message : request.messages()) {
    images += message.images_size();
  }
  if (images <= kMaxImages) return absl::OkStatus();
  return Invalid("there are %d images, over the limit of %d", images,
                 kMaxImages);
}

grpc::ServerUnaryReactor* Reply(grpc::CallbackServerContext* context,
                                const absl::Status& status) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(rpc::ToGrpcStatus(status));
  return reactor;
}

// Writes a stream to a client with no thread of its own. It waits either for
// the stream or for one write, never both, so it needs no lock. Tokens that
// arrive during a write leave together in the next one. When done, it takes
// itself off `open_streams`.
template <typename Response>
class StreamWriter final : public grpc::ServerWriteReactor<Response> {
 public:
  StreamWriter(absl::StatusOr<TokenStream> stream,
               std::atomic<int>& open_streams)
      : stream_(std::move(stream)), open_streams_(open_streams) {
    if (stream_.ok()) {
      WriteWhenReady();
    } else {
      this->Finish(rpc::ToGrpcStatus(stream_.status()));
    }
  }

  void OnWriteDone(bool ok) override {
    if (ok) {
      WriteWhenReady();
    } else {
      this->Finish(grpc::Status::CANCELLED);
    }
  }

  // Also called for a passed deadline, a lost connection and a shutdown.
  void OnCancel() override {
    if (stream_.ok()) stream_->Cancel();
  }

  void OnDone() override {
    --open_streams_;
    delete this;
  }

 private:
  void WriteWhenReady() {
    stream_->OnReady([this] { Write(); });
  }

  void Write() {
    const StreamChunk chunk = stream_->Poll();
    const std::optional<Outcome>& outcome = chunk.outcome;
    response_ = codec::EncodeChunk<Response>(chunk);
    if (outcome && outcome->status.ok()) {
      this->StartWriteAndFinish(&response_, {}, grpc::Status::OK);
    } else if (outcome && chunk.tokens.empty()) {
      this->Finish(rpc::ToGrpcStatus(outcome->status));
    } else {
      // An error behind these tokens comes again with the next chunk.
      this->StartWrite(&response_);
    }
  }

  absl::StatusOr<TokenStream> stream_;
  std::atomic<int>& open_streams_;
  Response response_;
};

class TextModelService final : public v1::TextModel::CallbackService {
 public:
  TextModelService(const ServedModels& models, int max_open_streams)
      : models_(models), max_open_streams_(max_open_streams) {}

  grpc::ServerWriteReactor<v1::GenerateResponse>* Generate(
      grpc::CallbackServerContext* /*context*/,
      const v1::GenerateRequest* request) override {
    return Open<v1::GenerateResponse>(*request);
  }

  grpc::ServerWriteReactor<v1::ChatResponse>* Chat(
      grpc::CallbackServerContext* /*context*/,
      const v1::ChatRequest* request) override {
    return Open<v1::ChatResponse>(*request);
  }

  grpc::ServerUnaryReactor* Info(grpc::CallbackServerContext* context,
                                 const v1::InfoRequest* request,
                                 v1::InfoResponse* response) override {
    const auto model = models_.Find(request->model());
    if (model.ok()) *response = codec::Encode((*model)->Info());
    return Reply(context, model.status());
  }

 private:
  template <typename Response, typename Request>
  StreamWriter<Response>* Open(const Request& request) {
    if (++open_streams_ > max_open_streams_) {
      return new StreamWriter<Response>(
          Error(absl::StatusCode::kResourceExhausted,
                "the server is at its limit of %d open streams; try again",
                max_open_streams_),
          open_streams_);
    }
    return new StreamWriter<Response>(Start(request), open_streams_);
  }

  absl::StatusOr<TokenStream> Start(const v1::GenerateRequest& request) const {
    ASSIGN_OR_RETURN(const auto model, models_.Find(request.model()));
    ASSIGN_OR_RETURN(Prompt prompt, codec::DecodePrompt(request));
    return model->Generate(std::move(prompt), codec::Decode(request.options()));
  }

  absl::StatusOr<TokenStream> Start(const v1::ChatRequest& request) const {
    ASSIGN_OR_RETURN(const auto model, models_.Find(request.model()));
    RETURN_IF_ERROR(CheckCounts(request));
    std::vector<Message> messages;
    messages.reserve(request.messages_size());
    for (const v1::Message& message : request.messages()) {
      messages.push_back(codec::Decode(message));
    }
    return model->Chat(std::move(messages), codec::Decode(request.options()));
  }

  const ServedModels& models_;
  const int max_open_streams_;
  std::atomic<int> open_streams_ = 0;
};

class BackendService final : public v1::Backend::CallbackService {
 public:
  BackendService(const BackendRegistry& registry, const ServedModels& models)
      : registry_(registry), models_(models) {}

  grpc::ServerUnaryReactor* ListBackends(
      grpc::CallbackServerContext* context,
      const v1::ListBackendsRequest* /*request*/,
      v1::ListBackendsResponse* response) override {
    return Reply(context, DescribeBackends(*response));
  }

  grpc::ServerUnaryReactor* ListModels(
      grpc::CallbackServerContext* context,
      const v1::ListModelsRequest* /*request*/,
      v1::ListModelsResponse* response) override {
    return Reply(context, DescribeModels(*response));
  }

 private:
  absl::Status DescribeBackends(v1::ListBackendsResponse& response) const {
    // A router computes nothing, so it loads no driver.
    const auto preferred =
        registry_.Default(&Backend::SeemsAvailable).value_or(nullptr);
    for (const std::string& name : registry_.List()) {
      ASSIGN_OR_RETURN(const auto backend, registry_.Get(name));
      v1::BackendInfo& info = *response.add_backends();
      info.set_name(name);
      info.set_available(backend->SeemsAvailable());
      info.set_default_(backend == preferred);
    }
    return absl::OkStatus();
  }

  absl::Status DescribeModels(v1::ListModelsResponse& response) const {
    ASSIGN_OR_RETURN(const auto model, models_.Find(""));
    v1::ServedModel& served = *response.add_models();
    served.set_name(model->Info().name);
    served.set_model_type(model->Info().model_type);
    served.set_default_(true);
    return absl::OkStatus();
  }

  const BackendRegistry& registry_;
  const ServedModels& models_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeTextModelService(const ServedModels& models,
                                                    int max_open_streams) {
  return std::make_shared<TextModelService>(models, max_open_streams);
}

std::shared_ptr<grpc::Service> MakeBackendService(
    const BackendRegistry& registry, const ServedModels& models) {
  return std::make_shared<BackendService>(registry, models);
}

}  // namespace lockstep
