#include "tests/simulator/nccl/collective.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tests/simulator/stream_work.h"

namespace lockstep::simulator::nccl {
namespace {

std::string Describe(const Purpose& purpose) {
  return std::string(purpose.captured ? "captured " : "") + "call " +
         std::to_string(purpose.call) + ", " +
         (purpose.action == Action::kGather ? "ncclAllGather"
                                            : "ncclAllReduce") +
         " of " + std::to_string(purpose.bytes) + " bytes of type " +
         std::to_string(purpose.type);
}

// As in a ring, the order of the terms depends on the place of the value and on
// their count, and all ranks get the same bits.
template <typename T>
void Add(const Exchange& exchange, size_t bytes, std::byte* to) {
  const size_t ranks = exchange.ranks();
  for (size_t at = 0; at < bytes; at += sizeof(T)) {
    const size_t first = at * ranks / bytes;
    T sum = {};
    for (size_t i = 0; i < ranks; ++i) {
      T term = {};
      std::memcpy(&term, exchange.PostOf((first + i) % ranks) + at, sizeof(T));
      sum = i == 0 ? term : sum + term;
    }
    std::memcpy(to + at, &sum, sizeof(T));
  }
}

}  // namespace

Collective::Collective(std::shared_ptr<Link> link, const Purpose& purpose,
                       const void* from, void* to)
    : link_(std::move(link)),
      exchange_(*link_->exchange),
      purpose_(purpose),
      from_(from),
      to_(to) {}

size_t Collective::ResultBytes() const {
  return purpose_.bytes *
         (purpose_.action == Action::kGather ? exchange_.ranks() : 1);
}

std::string Collective::CheckBuffers(size_t alignment) const {
  if (HostAddressOf(from_, purpose_.bytes) == nullptr) {
    return "sendbuff is not within one allocation that the GPU can reach";
  }
  if (HostAddressOf(to_, ResultBytes()) == nullptr) {
    return "recvbuff is not within one allocation that the GPU can reach";
  }
  const auto from = reinterpret_cast<uintptr_t>(from_);
  const auto to = reinterpret_cast<uintptr_t>(to_);
  if ((from | to) % alignment != 0) return "a buffer is misaligned";
  const int own_part =
      purpose_.action == Action::kGather ? exchange_.rank() : 0;
  const bool apart = from + purpose_.bytes <= to || to + ResultBytes() <= from;
  if (apart || from == to + own_part * purpose_.bytes) return {};
  return "the buffers overlap, but not as those of an in-place call";
}

bool Collective::Run() {
  if (link_->running != nullptr && link_->running != this) return false;
  link_->running = this;
  if (!RunRounds()) return false;
  link_->running = nullptr;
  done_bytes_ = 0;
  posted_ = false;
  return true;
}

bool Collective::RunRounds() {
  const std::byte* const from = HostAddressOf(from_, purpose_.bytes);
  std::byte* const to = HostAddressOf(to_, ResultBytes());
  if (from == nullptr || to == nullptr) {
    Fault("a collective uses memory that has been freed");
    return true;
  }
  // An aborted kernel ends as if it had succeeded.
  if (link_->aborted) {
    std::memset(to, 0xFF, ResultBytes());
    return true;
  }
  while (done_bytes_ < purpose_.bytes) {
    const size_t bytes = std::min(kRoundBytes, purpose_.bytes - done_bytes_);
    if (!std::exchange(posted_, true)) {
      exchange_.Post(purpose_, {from + done_bytes_, bytes});
    }
    if (!exchange_.AllHavePosted()) return false;
    if (const std::string reason = FindDisagreement(); !reason.empty()) {
      Fault(reason);
      return true;
    }
    Receive(to + done_bytes_, bytes);
    done_bytes_ += bytes;
    posted_ = false;
  }
  return true;
}

std::string Collective::FindDisagreement() const {
  for (int peer = 0; peer < exchange_.ranks(); ++peer) {
    const Purpose& theirs = exchange_.PurposeOf(peer);
    if (theirs == purpose_) continue;
    return "ranks disagree: rank " + std::to_string(exchange_.rank()) +
           " runs " + Describe(purpose_) + ", and rank " +
           std::to_string(peer) + " runs " + Describe(theirs);
  }
  return {};
}

void Collective::Receive(std::byte* to, size_t bytes) const {
  if (purpose_.action == Action::kAddIntegers) {
    Add<uint32_t>(exchange_, bytes, to);
  } else if (purpose_.action == Action::kAddFloats) {
    Add<float>(exchange_, bytes, to);
  } else {
    for (int peer = 0; peer < exchange_.ranks(); ++peer) {
      std::memcpy(to + peer * purpose_.bytes, exchange_.PostOf(peer), bytes);
    }
  }
}

}  // namespace lockstep::simulator::nccl
