#ifndef LOCKSTEP_WORKER_PREFILL_BUDGET_H_
#define LOCKSTEP_WORKER_PREFILL_BUDGET_H_

#include "worker/sequence.h"

namespace lockstep {

// What is left of a step for prompts. A share never ends inside an image, and
// all shares together hold at most one.
struct PrefillBudget {
  // Gives `sequence` up to `most` more tokens.
  void Grant(Sequence& sequence, int most);
  // For a step's first grant. If an image comes next, `sequence` gets all of
  // it, even if that is more than the budget: else it could wait for ever.
  void GrantFirst(Sequence& sequence, int most);

  int tokens = 0;
  int logit_rows = 0;
  int inspected_tokens = 0;
  bool has_image = false;

 private:
  void Spend(Sequence& sequence, int count);
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_PREFILL_BUDGET_H_
