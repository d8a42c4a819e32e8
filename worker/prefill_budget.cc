#include "worker/prefill_budget.h"

#include <algorithm>

namespace lockstep {

void PrefillBudget::Grant(Sequence& sequence, int most) {
  const int begin = sequence.computed + sequence.granted;
  int count = std::min({most, tokens, sequence.next_stop - begin});
  if (sequence.scores_prompt()) count = std::min(count, logit_rows);
  if (sequence.is_inspected()) count = std::min(count, inspected_tokens);
  if (count <= 0) return;
  for (const PlacedImage& image : ImagesFrom(sequence.request.images, begin)) {
    if (has_image || image.end > begin + count) {
      count = std::clamp(image.begin - begin, 0, count);
      break;
    }
    has_image = true;
  }
  Spend(sequence, count);
}

void PrefillBudget::GrantFirst(Sequence& sequence, int most) {
  const auto images = ImagesFrom(sequence.request.images, sequence.computed);
  if (!images.empty() && images.front().begin <= sequence.computed) {
    has_image = true;
    Spend(sequence, images.front().end - sequence.computed);
  }
  Grant(sequence, most - sequence.granted);
}

void PrefillBudget::Spend(Sequence& sequence, int count) {
  sequence.granted += count;
  tokens -= count;
  if (sequence.scores_prompt()) logit_rows -= count;
  if (sequence.is_inspected()) inspected_tokens -= count;
}

}  // namespace lockstep
