#include "ops/collectives/network/link.h"

#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <future>
#include <utility>

#include "core/status_macros.h"
#include "gloo/transport/context.h"
#include "gloo/transport/tcp/device.h"

namespace lockstep::ops {
namespace {

constexpr uint64_t kParcelSlot = 0;
constexpr uint64_t kNoteSlot = 1;
// Gloo's own timeout closes every connection, before the others can be told
// whose fault it was. So the communicator keeps the time.
constexpr std::chrono::hours kNever(24 * 365);

template <typename Call>
absl::Status CallGloo(const Call& call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::UnavailableError(error.what());
  }
}

bool AwaitReceipt(gloo::transport::UnboundBuffer& buffer) {
  bool received = false;
  return CallGloo([&] { received = buffer.waitRecv(); }).ok() && received;
}

// Gloo's thread spins while another holds a connection's lock, so it must not
// take the core from that one as it wakes. It inherits its maker's policy.
std::shared_ptr<gloo::transport::Device> StartGloo(const std::string& address) {
  const auto start = [&address] {
    const sched_param priority = {};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
    return gloo::transport::tcp::CreateDevice(address.c_str());
  };
  return std::async(std::launch::async, start).get();
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Link>>> Link::Listen(
    const std::string& address, int rank, int size, Parcel& outgoing) {
  // Gloo writes with writev(), which raises it once a peer is gone.
  std::signal(SIGPIPE, SIG_IGN);
  std::vector<std::unique_ptr<Link>> links(size);
  RETURN_IF_ERROR(CallGloo([&] {
    const std::shared_ptr<gloo::transport::Context> context =
        StartGloo(address)->createContext(rank, size);
    context->setTimeout(kNever);
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) links[peer].reset(new Link(context, peer, outgoing));
    }
  }));
  return links;
}

Link::Link(std::shared_ptr<gloo::transport::Context> context, int peer,
           Parcel& outgoing)
    : context_(std::move(context)),
      peer_(peer),
      pair_(*context_->createPair(peer)),
      incoming_(std::make_unique_for_overwrite<Parcel>()),
      incoming_buffer_(
          context_->createUnboundBuffer(incoming_.get(), sizeof(Parcel))),
      outgoing_buffer_(
          context_->createUnboundBuffer(&outgoing, sizeof(Parcel))),
      heard_buffer_(context_->createUnboundBuffer(&heard_, sizeof(Note))),
      pulse_buffer_(context_->createUnboundBuffer(&pulse_, sizeof(Note))),
      last_note_buffer_(
          context_->createUnboundBuffer(&last_note_, sizeof(Note))) {}

// Gloo's thread would spin on data that came for a buffer that is gone.
Link::~Link() { pair_.close(); }

std::string Link::endpoint() const {
  const std::vector<char> bytes = pair_.address().bytes();
  return {bytes.begin(), bytes.end()};
}

absl::Status Link::Connect(const std::string& endpoint) {
  return CallGloo([&] { pair_.connect({endpoint.begin(), endpoint.end()}); });
}

// It asks for a full parcel, whatever the round needs: Gloo takes a shorter
// one, but a longer one than it was asked for would end the process.
void Link::AskForParcel() {
  asked_ = CallGloo([&] { incoming_buffer_->recv(peer_, kParcelSlot); }).ok();
}

bool Link::AwaitParcel() { return asked_ && AwaitReceipt(*incoming_buffer_); }

void Link::SendParcel(int64_t bytes) {
  sending_ = CallGloo([&] {
               outgoing_buffer_->send(peer_, kParcelSlot, /*offset=*/0,
                                      offsetof(Parcel, bytes) + bytes);
             }).ok();
}

bool Link::AwaitSent() {
  bool sent = false;
  return sending_ &&
         CallGloo([&] { sent = outgoing_buffer_->waitSend(); }).ok() && sent;
}

std::optional<Note> Link::AwaitNote() {
  if (!CallGloo([&] { heard_buffer_->recv(peer_, kNoteSlot); }).ok() ||
      !AwaitReceipt(*heard_buffer_)) {
    return std::nullopt;
  }
  heard_.reason.back() = '\0';
  return heard_;
}

// If a note cannot be sent, AwaitNote() finds the connection broken too.
void Link::SendPulse() {
  CallGloo([&] { pulse_buffer_->send(peer_, kNoteSlot); }).IgnoreError();
}

void Link::SendLastNote(const Note& note) {
  last_note_ = note;
  CallGloo([&] { last_note_buffer_->send(peer_, kNoteSlot); }).IgnoreError();
}

void Link::InterruptConnecting() { pair_.close(); }

void Link::InterruptParcels() {
  incoming_buffer_->abortWaitRecv();
  outgoing_buffer_->abortWaitSend();
}

void Link::InterruptNotes() { heard_buffer_->abortWaitRecv(); }

}  // namespace lockstep::ops
