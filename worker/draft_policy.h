#ifndef LOCKSTEP_WORKER_DRAFT_POLICY_H_
#define LOCKSTEP_WORKER_DRAFT_POLICY_H_

#include <span>
#include <vector>

#include "worker/sequence.h"

namespace lockstep {

// What a step costs, in units of one more row. These are estimates and not
// readings of a clock, so the same requests make the same plans.
struct DraftCosts {
  int longest_draft = 0;  // 0 turns speculation off.
  float step = 0;         // Of any step beside its rows: reading the weights.
  float verifying = 0;    // What a step pays for having any draft.
};

// Decides which of a step's sequences draft, and how far, so as to expect the
// most tokens for the cost. A row is worth drafting if its chance beats the
// step's tokens per cost, so a busy batch drafts only what is nearly sure.
// Thread-compatible.
class DraftPolicy {
 public:
  // At `double_cost_position`, attention makes a row cost twice as much.
  DraftPolicy(const DraftCosts& costs, int double_cost_position)
      : costs_(costs), double_cost_position_(double_cost_position) {}

  // Gives `decoding`, which are all of a step, drafts of at most `rows` tokens
  // together, and the pages for them.
  void Draft(std::span<Sequence* const> decoding, int rows);

 private:
  // The next token that one sequence could add to its draft.
  struct Bid {
    Sequence* sequence = nullptr;
    int granted = 0;
    float chance = 0;  // That the draft is right up to and with this token.
    float cost = 0;
  };

  Bid FirstBid(Sequence& sequence) const;
  void Raise(Bid& bid) const;

  const DraftCosts costs_;
  const int double_cost_position_;
  std::vector<Bid> bids_;  // Kept for its memory.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_DRAFT_POLICY_H_
