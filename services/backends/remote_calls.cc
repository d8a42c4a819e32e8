#include "services/backends/remote_calls.h"

#include "core/status_macros.h"
#include "protos/rpc/bearer.h"
#include "protos/rpc/status.h"
#include "services/text/request_id.h"

namespace lockstep {

void Authorize(const std::string& api_key, grpc::ClientContext& context) {
  if (api_key.empty()) return;
  context.AddMetadata(rpc::kAuthorizationHeader, rpc::BearerValue(api_key));
}

void NameRequest(const std::string& request_id, grpc::ClientContext& context) {
  if (!request_id.empty()) context.AddMetadata(kRequestIdHeader, request_id);
}

TokenStream FailedStream(absl::Status error) {
  const auto channel = std::make_shared<TokenChannel>();
  channel->Fail(std::move(error));
  return TokenStream(channel);
}

absl::Status CheckSameModel(const std::string& fingerprint,
                            const std::optional<Outcome>& outcome) {
  if (!outcome || !outcome->status.ok() ||
      outcome->fingerprint == fingerprint) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kFailedPrecondition,
               "the server has replaced this model: the answer has fingerprint "
               "%s, not %s; load the model again",
               outcome->fingerprint, fingerprint);
}

absl::Status RemoteCalls::Block(
    const std::function<grpc::Status(grpc::ClientContext*)>& call) {
  const auto context = std::make_shared<grpc::ClientContext>();
  Authorize(api_key_, *context);
  ASSIGN_OR_RETURN(const uint64_t id, Add([context] { context->TryCancel(); }));
  const grpc::Status status = call(context.get());
  const absl::Status closed = CheckOpen();
  Remove(id);
  if (status.ok()) return absl::OkStatus();
  return closed.ok() ? ExplainEarlyEnd(status) : closed;
}

absl::Status RemoteCalls::CheckOpen() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

void RemoteCalls::Close() {
  std::unique_lock lock(mutex_);
  closed_ = absl::UnavailableError("the model was closed");
  const auto aborts = aborts_;
  lock.unlock();
  for (const auto& [call, abort] : aborts) abort();
  lock.lock();
  removed_.wait(lock, [this] { return aborts_.empty(); });
}

absl::StatusOr<uint64_t> RemoteCalls::Add(std::function<void()> abort) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(closed_);
  aborts_[++last_call_] = std::move(abort);
  return last_call_;
}

void RemoteCalls::Remove(uint64_t call) {
  const std::lock_guard lock(mutex_);
  aborts_.erase(call);
  removed_.notify_all();
}

absl::Status RemoteCalls::ExplainEarlyEnd(const grpc::Status& status) {
  const absl::Status error = rpc::FromGrpcStatus(status);
  if (error.ok()) {
    return absl::InternalError(
        "the server ended the stream without a finish reason");
  }
  // gRPC's own words, such as "Socket closed", do not say what was lost.
  return absl::IsUnavailable(error)
             ? WithContext(error, "the server is unavailable")
             : error;
}

}  // namespace lockstep
