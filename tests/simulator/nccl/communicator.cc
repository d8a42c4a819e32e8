#include "tests/simulator/nccl/communicator.h"

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "tests/simulator/stream_work.h"

namespace lockstep::simulator::nccl {
namespace {

constexpr std::chrono::microseconds kRetryDelay(200);

struct SharedText {
  std::mutex mutex;
  std::string text;
};

SharedText& LastErrorText() {
  static auto& last = *new SharedText;
  return last;
}

size_t HostHash() {
  const char* const name = std::getenv("NCCL_HOSTID");
  return name == nullptr ? 0 : std::hash<std::string_view>()(name);
}

// Zero for a type that does not exist.
size_t SizeOf(ncclDataType_t type) {
  switch (type) {
    case ncclInt8:
    case ncclUint8:
    case ncclFloat8e4m3:
    case ncclFloat8e5m2:
      return 1;
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    default:
      return 0;
  }
}

ncclResult_t FromCuda(cudaError_t error) {
  if (error == cudaSuccess) return ncclSuccess;
  return Refuse(ncclUnhandledCudaError, cudaGetErrorString(error));
}

}  // namespace

ncclResult_t Refuse(ncclResult_t result, const std::string& reason) {
  const std::lock_guard lock(LastErrorText().mutex);
  LastErrorText().text = reason;
  return result;
}

std::string LastError() {
  const std::lock_guard lock(LastErrorText().mutex);
  return LastErrorText().text;
}

ncclResult_t Communicator::Join(const Ticket& ticket, int rank, int ranks) {
  link_->exchange = Exchange::Open(ticket, rank, ranks);
  const bool joined =
      link_->exchange != nullptr &&
      link_->exchange->Join({.ranks = ranks, .gpu = gpu_, .host = HostHash()});
  return Begin([this, joined] {
    if (joined) return MeetPeers();
    if (link_->exchange != nullptr) {
      return Refuse(ncclInvalidUsage, "that rank has already used this id");
    }
    return Refuse(ncclSystemError, "no living process has made this id");
  });
}

ncclResult_t Communicator::MeetPeers() const {
  const Exchange& exchange = *link_->exchange;
  const Introduction& own = exchange.IntroductionOf(exchange.rank());
  for (int peer = 0; peer < own.ranks; ++peer) {
    if (peer == exchange.rank()) continue;
    if (!exchange.HasReached(peer, Stage::kJoined)) return ncclInProgress;
    const Introduction& theirs = exchange.IntroductionOf(peer);
    const std::string both = "ranks " + std::to_string(exchange.rank()) +
                             " and " + std::to_string(peer);
    if (theirs.ranks != own.ranks) {
      return Refuse(ncclInvalidUsage, both + " disagree on the group's size");
    }
    if (theirs.host == own.host && theirs.gpu == own.gpu) {
      return Refuse(ncclInvalidUsage, both + " are on one GPU of one host");
    }
  }
  return ncclSuccess;
}

ncclResult_t Communicator::Issue(const Request& request) {
  if (const ncclResult_t ready = CheckReady(); ready != ncclSuccess) {
    return ready;
  }
  const size_t element = SizeOf(request.type);
  if (element == 0) return Refuse(ncclInvalidArgument, "there is no such type");
  if (request.count == 0) return ncclSuccess;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t error = cudaStreamIsCapturing(request.stream, &capture);
  if (error != cudaSuccess) return state_ = FromCuda(error);

  const Purpose purpose = {.action = request.action,
                           .type = request.type,
                           .bytes = request.count * element,
                           .call = calls_,
                           .captured = capture != cudaStreamCaptureStatusNone};
  const auto collective =
      std::make_shared<Collective>(link_, purpose, request.from, request.to);
  if (const std::string reason = collective->CheckBuffers(element);
      !reason.empty()) {
    return Refuse(ncclInvalidArgument, reason);
  }
  ++calls_;
  link_->exchange->Connect();
  return Begin([this, collective, stream = request.stream] {
    return Launch(collective, stream);
  });
}

ncclResult_t Communicator::Launch(const std::shared_ptr<Collective>& collective,
                                  cudaStream_t stream) const {
  // NCCL connects the ranks at their first collective, so the host waits there.
  const Exchange& exchange = *link_->exchange;
  for (int peer = 0; peer < exchange.ranks(); ++peer) {
    if (!exchange.HasReached(peer, Stage::kConnected)) return ncclInProgress;
  }
  cudaError_t error = cudaSuccess;
  const auto enqueue = [&] {
    error = Enqueue(stream, [collective] { return collective->Run(); });
  };
  if (blocking_) {
    enqueue();
  } else {
    // As in NCCL. It matters to cudaStreamPerThread.
    std::thread([&] {
      error = cudaSetDevice(gpu_);
      if (error == cudaSuccess) enqueue();
    }).join();
  }
  return FromCuda(error);
}

ncclResult_t Communicator::Begin(std::function<ncclResult_t()> step) {
  state_ = ncclInProgress;
  step_ = std::move(step);
  polled_ = blocking_;
  while (blocking_ && Poll() == ncclInProgress) {
    std::this_thread::sleep_for(kRetryDelay);
  }
  return state_;
}

ncclResult_t Communicator::Poll() {
  if (state_ == ncclInProgress && std::exchange(polled_, true)) {
    state_ = step_();
    if (state_ != ncclInProgress) step_ = nullptr;
  }
  return state_;
}

ncclResult_t Communicator::CheckReady() const {
  if (state_ != ncclInProgress) return state_;
  return Refuse(ncclInvalidArgument, "the last call is still in progress");
}

ncclResult_t Communicator::Abort() {
  link_->aborted = true;
  step_ = nullptr;
  return Release();
}

ncclResult_t Communicator::Destroy() {
  return state_ == ncclInProgress ? CheckReady() : Release();
}

ncclResult_t Communicator::Release() {
  while (link_.use_count() > 1) std::this_thread::sleep_for(kRetryDelay);
  link_.reset();
  return ncclSuccess;
}

}  // namespace lockstep::simulator::nccl
