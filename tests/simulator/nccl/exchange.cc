#include "tests/simulator/nccl/exchange.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string>

namespace lockstep::simulator::nccl {

// It starts as the zeros of a new file.
struct Exchange::Shared {
  struct Member {
    std::atomic<Stage> stage;
    Introduction introduction;
    std::atomic<uint64_t> rounds;
    // Rounds alternate between the two, and no rank can be two rounds ahead.
    std::array<Purpose, 2> purposes;
    std::array<std::array<std::byte, kRoundBytes>, 2> posts;
  };

  uint64_t secret;
  std::array<Member, kMostRanks> members;
};

std::optional<Ticket> Exchange::NewGroup() {
  Ticket ticket = {.process = getpid(),
                   .file = memfd_create("simulated-nccl", MFD_CLOEXEC)};
  if (ticket.file < 0) return std::nullopt;
  constexpr ssize_t kSecretBytes = sizeof(ticket.secret);
  if (getrandom(&ticket.secret, kSecretBytes, 0) == kSecretBytes &&
      write(ticket.file, &ticket.secret, kSecretBytes) == kSecretBytes &&
      ftruncate(ticket.file, sizeof(Shared)) == 0) {
    return ticket;
  }
  close(ticket.file);
  return std::nullopt;
}

std::unique_ptr<Exchange> Exchange::Open(const Ticket& ticket, int rank,
                                         int ranks) {
  const std::string path = "/proc/" + std::to_string(ticket.process) + "/fd/" +
                           std::to_string(ticket.file);
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || info.st_size != sizeof(Shared)) {
    return nullptr;
  }
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  void* const memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                            MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return nullptr;
  std::unique_ptr<Exchange> exchange(
      new Exchange(*static_cast<Shared*>(memory), rank, ranks));
  if (exchange->shared_.secret != ticket.secret) return nullptr;
  return exchange;
}

Exchange::~Exchange() { munmap(&shared_, sizeof(Shared)); }

bool Exchange::Join(const Introduction& own) {
  Shared::Member& member = shared_.members[rank_];
  Stage absent = Stage::kAbsent;
  if (!member.stage.compare_exchange_strong(absent, Stage::kArriving)) {
    return false;
  }
  member.introduction = own;
  member.stage = Stage::kJoined;
  return true;
}

void Exchange::Connect() { shared_.members[rank_].stage = Stage::kConnected; }

bool Exchange::HasReached(int peer, Stage stage) const {
  return shared_.members[peer].stage >= stage;
}

const Introduction& Exchange::IntroductionOf(int peer) const {
  return shared_.members[peer].introduction;
}

void Exchange::Post(const Purpose& purpose, std::span<const std::byte> bytes) {
  Shared::Member& member = shared_.members[rank_];
  const uint64_t side = ++round_ % 2;
  member.purposes[side] = purpose;
  std::memcpy(member.posts[side].data(), bytes.data(), bytes.size());
  member.rounds = round_;
}

bool Exchange::AllHavePosted() const {
  for (int peer = 0; peer < ranks_; ++peer) {
    if (shared_.members[peer].rounds < round_) return false;
  }
  return true;
}

const Purpose& Exchange::PurposeOf(int peer) const {
  return shared_.members[peer].purposes[round_ % 2];
}

const std::byte* Exchange::PostOf(int peer) const {
  return shared_.members[peer].posts[round_ % 2].data();
}

}  // namespace lockstep::simulator::nccl
