#ifndef LOCKSTEP_WORKER_DRAFTER_H_
#define LOCKSTEP_WORKER_DRAFTER_H_

#include <array>
#include <span>

#include "core/token.h"
#include "worker/ngram_index.h"

namespace lockstep {

// Guesses that a sequence goes on as it did after an earlier match, and learns
// how often that holds. It learns from every token of the answer, drafted or
// not, so finding out costs no step. Thread-compatible.
//
// `ahead` counts from the first token that Follow() has not seen.
class Drafter {
 public:
  // Catches up with `text`, which only ever grows.
  void Follow(std::span<const TokenId> text, int prompt_length);

  // The chance that a guess is right if those before it are. 0 if there is no
  // guess.
  float Chance(int ahead) const;
  // Needs a Chance() above 0.
  TokenId Guess(std::span<const TokenId> text, int ahead) const;

 private:
  NgramIndex index_;
  // After a match of 1 token, 2, 3 to 4, 5 to 8, 9 to 16, and more. They start
  // at about the rates of a small chat model.
  std::array<float, 6> chances_ = {0.1F, 0.3F, 0.5F, 0.7F, 0.85F, 0.92F};
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_DRAFTER_H_
