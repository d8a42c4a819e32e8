#include "services/backends/remote_model.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "lockstep/v1/backend.grpc.pb.h"
#include "lockstep/v1/text_model.grpc.pb.h"
#include "models/tokenizer/unicode.h"
#include "protos/codec/responses.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "protos/rpc/tls.h"
#include "services/backends/remote_calls.h"
#include "services/backends/remote_handle.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kConnectTimeout(10);

absl::Status CheckRemoteOptions(const std::string& path,
                                const LoadOptions& options) {
  if (options.address.empty()) {
    return Invalid("address must name a router, such as 127.0.0.1:50051");
  }
  if (!tokenization::IsUtf8(path)) {
    return Invalid("the model's path is not valid UTF-8");
  }
  // gRPC aborts the process for such metadata.
  if (!std::ranges::all_of(options.api_key, absl::ascii_isprint)) {
    return Invalid("api_key may hold only printable ASCII, and no line break");
  }
  return absl::OkStatus();
}

absl::StatusOr<rpc::ChannelOptions> ChannelOptionsOf(
    const LoadOptions& options) {
  if (options.tls_ca_file.empty()) {
    return rpc::ChannelOptions{.tls = options.tls};
  }
  ASSIGN_OR_RETURN(const std::string roots, ReadTextFile(options.tls_ca_file));
  RETURN_IF_ERROR(
      WithContext(rpc::CheckCertificates(roots), options.tls_ca_file));
  return rpc::ChannelOptions{.tls = true, .root_certificates = roots};
}

// gRPC tells why it could not connect only in the words of `failure`.
absl::Status ExplainNoConnection(const std::string& address, bool tls,
                                 const absl::Status& failure) {
  const auto says = [&](const char* words) {
    return absl::StrContains(failure.message(), words);
  };
  const bool was_closed =
      says("Socket closed") || says("reset by peer") || says("Broken pipe");
  const char* advice = "start one with `lockstep serve`";
  if (tls && (was_closed || says("andshake") || says("certificate"))) {
    advice =
        "the TLS handshake failed, so check that it has TLS, with a trusted "
        "certificate for that host";
  } else if (was_closed) {
    advice =
        "the connection was closed, so it may need TLS, or be at its limit of "
        "connections";
  }
  return Error(absl::StatusCode::kUnavailable, "no server answers at %s; %s",
               address, advice);
}

absl::StatusOr<ModelInfo> DescribeServed(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& name,
    const LoadOptions& options) {
  grpc::ClientContext context;
  Authorize(options.api_key, context);
  context.set_deadline(std::chrono::system_clock::now() + kConnectTimeout);
  v1::InfoRequest request;
  request.set_model(name);
  v1::InfoResponse response;
  RETURN_IF_ERROR(rpc::FromGrpcStatus(
      v1::TextModel::NewStub(channel)->Info(&context, request, &response)));
  return codec::Decode(response);
}

// It has no deadline, since loading takes long. Pings find a dead router.
absl::StatusOr<std::unique_ptr<TextModel>> LoadOnServer(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& path,
    const LoadOptions& options) {
  grpc::ClientContext context;
  Authorize(options.api_key, context);
  v1::LoadModelRequest request;
  request.set_path(path);
  request.mutable_options()->set_context_length(options.context_length);
  request.mutable_options()->set_parallel_slots(options.parallel_slots);
  request.mutable_options()->set_threads(options.threads);
  v1::LoadModelResponse response;
  RETURN_IF_ERROR(rpc::FromGrpcStatus(
      v1::Backend::NewStub(channel)->LoadModel(&context, request, &response)));
  return MakeRemoteHandle(channel, options.api_key,
                          codec::Decode(response.info()), response.started());
}

absl::StatusOr<std::unique_ptr<TextModel>> AttachOrLoad(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& path,
    const LoadOptions& options) {
  const absl::StatusOr<ModelInfo> served =
      DescribeServed(channel, path, options);
  if (served.ok()) {
    if (options.context_length != 0 || options.parallel_slots != 0 ||
        options.threads != 0) {
      return LoadOnServer(channel, served->name, options);
    }
    return MakeRemoteHandle(channel, options.api_key, *served,
                            /*close_unloads=*/false);
  }
  if (!absl::IsNotFound(served.status()) || path.empty()) {
    return served.status();
  }
  auto loaded = LoadOnServer(channel, path, options);
  switch (loaded.status().code()) {
    // To a client that cannot have it loaded, the name is simply unknown.
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
      return Error(absl::StatusCode::kNotFound, "%s; it cannot be loaded: %s",
                   served.status().message(), loaded.status().message());
    default:
      return loaded;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<TextModel>> ConnectToModel(
    const std::string& path, const LoadOptions& options) {
  RETURN_IF_ERROR(CheckRemoteOptions(path, options));
  ASSIGN_OR_RETURN(const rpc::ChannelOptions how, ChannelOptionsOf(options));
  const std::shared_ptr<grpc::Channel> channel =
      rpc::MakeChannel(options.address, how);
  auto model = AttachOrLoad(channel, path, options);
  if (!model.ok() &&
      channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) {
    return ExplainNoConnection(options.address, how.tls, model.status());
  }
  return WithContext(std::move(model), options.address);
}

}  // namespace lockstep
