#include "worker/drafter.h"

#include <algorithm>
#include <bit>

namespace lockstep {
namespace {

// How far one guess moves the chance of its kind.
constexpr float kLearningRate = 1.0F / 8;

int KindOfMatch(int length) {
  return std::bit_width<unsigned>(std::min(length, NgramIndex::kLongestMatch) -
                                  1);
}

}  // namespace

void Drafter::Follow(std::span<const TokenId> text, int prompt_length) {
  for (; index_.size() < std::ssize(text); index_.Advance(text)) {
    const int length = index_.match().length;
    if (length == 0 || index_.size() < prompt_length) continue;
    const float outcome = Guess(text, 0) == text[index_.size()] ? 1 : 0;
    float& chance = chances_[KindOfMatch(length)];
    chance += kLearningRate * (outcome - chance);
  }
}

float Drafter::Chance(int ahead) const {
  const int length = index_.match().length;
  return length == 0 ? 0 : chances_[KindOfMatch(length + ahead)];
}

TokenId Drafter::Guess(std::span<const TokenId> text, int ahead) const {
  // A source that runs into the guesses themselves repeats.
  const int next = index_.match().next;
  return text[next + ahead % (index_.size() - next)];
}

}  // namespace lockstep
