#include "services/router/call.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "grpcpp/alarm.h"
#include "protos/rpc/status.h"
#include "services/text/refusal_series.h"

namespace lockstep {
namespace {

class RefusedCall final : public Call {
 public:
  explicit RefusedCall(const absl::Status& error) {
    Finish(rpc::ToGrpcStatus(error));
  }

  void OnDone() override { delete this; }
};

class AcceptedCall final : public Call {
 public:
  AcceptedCall(const RequestHandler& handler, std::string request_id,
               std::chrono::milliseconds timeout)
      : handler_(handler), request_id_(std::move(request_id)) {
    alarm_.Set(std::chrono::system_clock::now() + timeout,
               [this, waiting = waiting_](bool expired) {
                 if (!expired || !waiting->exchange(false)) return;
                 Finish({grpc::StatusCode::DEADLINE_EXCEEDED,
                         "the request did not arrive within --idle-timeout"});
               });
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    if (!waiting_->exchange(false)) return;
    alarm_.Cancel();
    if (!ok) {
      Finish({grpc::StatusCode::INTERNAL, "the call has no request message"});
      return;
    }
    std::unique_ptr<Responder> responder = handler_(request_, request_id_);
    request_.Clear();

    std::unique_lock lock(mutex_);
    responder_ = std::move(responder);
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) responder_->OnCancel();
    responder_->Start(*this);
  }

  void OnWriteDone(bool ok) override { responder_->OnWriteDone(*this, ok); }

  void OnCancel() override {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    Responder* responder = responder_.get();
    lock.unlock();
    if (responder != nullptr) responder->OnCancel();
  }

  void OnDone() override { delete this; }

 private:
  const RequestHandler& handler_;
  const std::string request_id_;
  grpc::ByteBuffer request_;
  // Whichever of the read and the alarm clears it goes on with the call. The
  // alarm shares it, since it may ring after the call is gone.
  const std::shared_ptr<std::atomic<bool>> waiting_ =
      std::make_shared<std::atomic<bool>>(true);
  grpc::Alarm alarm_;

  std::mutex mutex_;  // Orders OnCancel() and the setting of `responder_`.
  bool cancelled_ = false;
  std::unique_ptr<Responder> responder_;
};

}  // namespace

Call* RefuseCall(const absl::Status& error) {
  CountRefusal(error);
  return new RefusedCall(error);
}

Call* AcceptCall(const RequestHandler& handler, std::string request_id,
                 std::chrono::milliseconds timeout) {
  return new AcceptedCall(handler, std::move(request_id), timeout);
}

}  // namespace lockstep
