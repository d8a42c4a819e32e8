#ifndef LOCKSTEP_OPS_COLLECTIVES_NETWORK_LINK_H_
#define LOCKSTEP_OPS_COLLECTIVES_NETWORK_LINK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace gloo::transport {
class Context;
class Pair;
class UnboundBuffer;
}  // namespace gloo::transport

namespace lockstep::ops {

// What a rank sends to each other rank in one round of a collective.
struct Parcel {
  static constexpr int64_t kCapacity = int64_t{1} << 20;

  int64_t purpose;  // What the sender takes the round to be. All must agree.
  int64_t words;    // The length of a whole broadcast.
  alignas(float) std::array<std::byte, kCapacity> bytes;
};

// What a rank says of itself, beside the rounds: that it runs, or why it stops.
struct Note {
  bool last = false;
  int64_t finished_rounds = 0;
  std::array<char, 512> reason = {};
};

// The connection to one peer, and all that knows of Gloo and its exceptions.
// One thread may use the parcels, one await notes and one send them. A wait has
// no deadline, and false means that it was interrupted or the peer is gone.
class Link {
 public:
  // By rank, with null for `rank` itself. All send from `outgoing`, which must
  // outlive them.
  static absl::StatusOr<std::vector<std::unique_ptr<Link>>> Listen(
      const std::string& address, int rank, int size, Parcel& outgoing);
  ~Link();

  std::string endpoint() const;
  absl::Status Connect(const std::string& endpoint);

  // Gloo sends only to a peer that has asked, so asking early saves a trip.
  // incoming() may change from then on, until AwaitParcel() is true.
  void AskForParcel();
  bool AwaitParcel();
  const Parcel& incoming() const { return *incoming_; }

  // The outgoing parcel must stay as it is until AwaitSent() is true.
  void SendParcel(int64_t bytes);
  bool AwaitSent();

  std::optional<Note> AwaitNote();
  // These two never wait.
  void SendPulse();
  void SendLastNote(const Note& note);

  // Each ends the wait in progress or else the next one. Thread-safe.
  void InterruptConnecting();
  void InterruptParcels();
  void InterruptNotes();

 private:
  using Buffer = std::unique_ptr<gloo::transport::UnboundBuffer>;

  Link(std::shared_ptr<gloo::transport::Context> context, int peer,
       Parcel& outgoing);

  const std::shared_ptr<gloo::transport::Context> context_;
  const int peer_;
  gloo::transport::Pair& pair_;
  const std::unique_ptr<Parcel> incoming_;
  Note heard_;
  Note pulse_;
  Note last_note_;
  bool asked_ = false;
  bool sending_ = false;
  const Buffer incoming_buffer_;
  const Buffer outgoing_buffer_;
  const Buffer heard_buffer_;
  const Buffer pulse_buffer_;
  const Buffer last_note_buffer_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_NETWORK_LINK_H_
