#include "worker/draft_policy.h"

#include <algorithm>

namespace lockstep {

void DraftPolicy::Draft(std::span<Sequence* const> decoding, int rows) {
  if (costs_.longest_draft == 0 || decoding.empty()) return;
  auto tokens = static_cast<float>(decoding.size());
  float cost = costs_.step;
  bids_.clear();
  for (Sequence* sequence : decoding) {
    cost += bids_.emplace_back(FirstBid(*sequence)).cost;
  }
  const float plain_yield = tokens / cost;

  cost += costs_.verifying;
  for (; rows > 0; --rows) {
    Bid& best = *std::ranges::max_element(
        bids_, {}, [](const Bid& bid) { return bid.chance / bid.cost; });
    if (best.chance / best.cost <= tokens / cost) break;
    tokens += best.chance;
    cost += best.cost;
    ++best.granted;
    Raise(best);
  }
  if (tokens / cost <= plain_yield) return;
  for (const Bid& bid : bids_) bid.sequence->Draft(bid.granted);
}

DraftPolicy::Bid DraftPolicy::FirstBid(Sequence& sequence) const {
  sequence.drafter.Follow(sequence.tokens().first(sequence.known()),
                          sequence.request.prompt_length);
  // A draft behind a token that is still being drawn rests on a guess of that.
  Bid bid = {
      .sequence = &sequence,
      .chance = sequence.placeholders > 0 ? sequence.drafter.Chance(0) : 1,
      .cost = 1 + static_cast<float>(sequence.computed) /
                      static_cast<float>(double_cost_position_)};
  Raise(bid);
  return bid;
}

void DraftPolicy::Raise(Bid& bid) const {
  const Sequence& sequence = *bid.sequence;
  const bool has_room =
      bid.granted < std::min(costs_.longest_draft, sequence.room_to_draft());
  bid.chance *=
      has_room ? sequence.drafter.Chance(sequence.placeholders + bid.granted)
               : 0;
}

}  // namespace lockstep
