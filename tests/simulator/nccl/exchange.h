#ifndef LOCKSTEP_TESTS_SIMULATOR_NCCL_EXCHANGE_H_
#define LOCKSTEP_TESTS_SIMULATOR_NCCL_EXCHANGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace lockstep::simulator::nccl {

inline constexpr int kMostRanks = 64;
inline constexpr size_t kRoundBytes = 64 << 10;

// How a process finds the memory of a group.
struct Ticket {
  int process = 0;
  int file = 0;
  uint64_t secret = 0;
};

// What a rank says of itself as it joins.
struct Introduction {
  int ranks = 0;
  int gpu = 0;
  size_t host = 0;
};

enum class Stage { kAbsent, kArriving, kJoined, kConnected };

enum class Action { kGather, kAddIntegers, kAddFloats };

// All that the ranks of one collective must agree on.
struct Purpose {
  bool operator==(const Purpose&) const = default;

  Action action = Action::kGather;
  int type = 0;
  size_t bytes = 0;   // Of one rank.
  uint64_t call = 0;  // Counts the communicator's collectives.
  bool captured = false;
};

// One rank's view of the memory that its group shares. That has no name, so the
// kernel frees it with the last process. Nothing here waits, and nothing shows
// that a peer has died.
class Exchange {
 public:
  // The ticket holds for as long as this process lives.
  static std::optional<Ticket> NewGroup();
  // Null if the ticket does not hold.
  static std::unique_ptr<Exchange> Open(const Ticket& ticket, int rank,
                                        int ranks);

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  // False if the rank is taken.
  bool Join(const Introduction& own);
  void Connect();
  bool HasReached(int peer, Stage stage) const;
  const Introduction& IntroductionOf(int peer) const;

  // In a round each rank posts up to kRoundBytes. Once all have, it may read
  // theirs until it posts again.
  void Post(const Purpose& purpose, std::span<const std::byte> bytes);
  bool AllHavePosted() const;
  const Purpose& PurposeOf(int peer) const;
  const std::byte* PostOf(int peer) const;

 private:
  struct Shared;

  Exchange(Shared& shared, int rank, int ranks)
      : shared_(shared), rank_(rank), ranks_(ranks) {}

  Shared& shared_;
  const int rank_;
  const int ranks_;
  uint64_t round_ = 0;
};

}  // namespace lockstep::simulator::nccl

#endif  // LOCKSTEP_TESTS_SIMULATOR_NCCL_EXCHANGE_H_
