#ifndef LOCKSTEP_TESTS_WORKER_HASH_MODEL_H_
#define LOCKSTEP_TESTS_WORKER_HASH_MODEL_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "worker/step_plan.h"

namespace lockstep::simulated {

using ops::kPageTokens;

inline constexpr int kVocabulary = 50;

// What stands in the place of an image's token.
inline TokenId TokenOfImage(const std::vector<uint8_t>& pixels) {
  return kVocabulary + pixels.back();
}

inline uint64_t Extend(uint64_t history, TokenId token) {
  return (history + token + 1) * 0x9E3779B97F4A7C15;
}

// Stands for what penalties and biases do to a draw.
inline uint64_t Adjust(uint64_t history, std::span<const TokenId> penalized,
                       std::span<const TokenBias> biases) {
  for (const TokenId token : penalized) history = Extend(history, token);
  for (const TokenBias& bias : biases) history = Extend(history, bias.token);
  return history;
}

// With a `top_k`, only one draw in so many leaves a cycle that can be guessed.
inline TokenId NextToken(uint64_t history, int position,
                         const SamplingParams& sampling) {
  const uint64_t noise = (history ^ sampling.seed) >> 33;
  if (sampling.top_k > 0 && noise / kVocabulary % sampling.top_k != 0) {
    return position % 7;
  }
  return static_cast<TokenId>(noise % kVocabulary);
}

inline float ScoreOf(uint64_t history, TokenId token) {
  return static_cast<float>(Extend(history, token) >> 48);
}

// Stands for a model. A slot of its cache holds a hash of the tokens up to it,
// so a page that is wrong, stale or overwritten breaks the chain. A state slot
// holds the same hash, for the last token that passed through it.
class HashModel {
 public:
  StepResult Run(StepPlan plan) {
    for (std::vector<TokenId>* tokens : {&plan.tokens, &plan.history}) {
      for (TokenId& token : *tokens) {
        if (token < 0) token = last_sampled_.at(-1 - token);
      }
    }
    CheckNoneMeet(plan);
    PutInImage(plan);
    StepResult result;
    Unread unread = {plan.tokens, plan.pages, plan.history, plan.biases};
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      const std::vector<uint64_t> hashes = Forward(chunk, unread, result);
      if (chunk.samples) Draw(chunk, hashes, unread, result);
    }
    last_sampled_ = result.tokens;
    return result;
  }

 private:
  struct Unread {
    std::span<const TokenId> tokens;
    std::span<const PageId> pages;
    std::span<const TokenId> history;
    std::span<const TokenBias> biases;
  };

  // The chunks of a step run at the same time.
  static void CheckNoneMeet(const StepPlan& plan) {
    std::span<const PageId> pages = plan.pages;
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      for (const PageId written :
           Read(pages, chunk.page_count())
               .subspan(chunk.first_position / kPageTokens)) {
        EXPECT_EQ(std::ranges::count(plan.pages, written), 1);
      }
      const auto meets = [&](const StepPlan::Chunk& other) {
        return &other != &chunk && (other.source_slot == chunk.target_slot ||
                                    other.target_slot == chunk.target_slot);
      };
      EXPECT_TRUE(chunk.target_slot == StatePool::kNone ||
                  std::ranges::none_of(plan.chunks, meets));
    }
  }

  void PutInImage(StepPlan& plan) {
    ASSERT_LE(plan.Total(&StepPlan::Chunk::has_image), 1);
    if (!plan.pixels.empty()) last_image_ = TokenOfImage(plan.pixels);
    int row = 0;
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      for (int position = chunk.first_position; position < chunk.end_position();
           ++position, ++row) {
        if (chunk.image_begin <= position && position < chunk.image_end) {
          // The end counts too, since the image's tokens see up to it.
          plan.tokens[row] = last_image_ + chunk.image_end;
        }
      }
    }
  }

  // `history` is the hash before the chunk.
  void CheckSource(const StepPlan::Chunk& chunk, uint64_t history) const {
    if (chunk.target_slot == StatePool::kNone) return;
    EXPECT_EQ(chunk.source_slot == StatePool::kNone
                  ? 0
                  : states_.at(chunk.source_slot),
              history);
  }

  template <typename T>
  static std::span<const T> Read(std::span<const T>& unread, size_t count) {
    return std::exchange(unread, unread.subspan(count)).first(count);
  }

  // Returns the hash after each of the chunk's tokens.
  std::vector<uint64_t> Forward(const StepPlan::Chunk& chunk, Unread& unread,
                                StepResult& result) {
    const auto tokens = Read(unread.tokens, chunk.token_count);
    const auto pages = Read(unread.pages, chunk.page_count());
    std::vector<float> keys;
    std::vector<uint64_t> hashes;
    uint64_t history = 0;
    for (int position = 0; position < chunk.end_position(); ++position) {
      auto& [slot_token, slot_history] =
          slots_[pages[position / kPageTokens] * kPageTokens +
                 position % kPageTokens];
      const int row = position - chunk.first_position;
      if (row == 0) CheckSource(chunk, history);
      if (row >= 0) {
        slot_token = tokens[row];
        slot_history = Extend(history, slot_token);
        keys.push_back(ScoreOf(history, slot_token));
        hashes.push_back(slot_history);
      }
      history = Extend(history, slot_token);
      if (slot_history != history) ADD_FAILURE() << "bad slot " << position;
    }
    states_[chunk.target_slot] = history;
    if (chunk.inspected_count() > 0) {
      result.attention.push_back({.head_dim = 1, .layers = {{.keys = {keys}}}});
    }
    keys.push_back(ScoreOf(history, chunk.next_token));
    for (int row = 1; row <= chunk.prompt_score_count(); ++row) {
      result.scores.push_back({keys[row]});
    }
    return hashes;
  }

  void Draw(const StepPlan::Chunk& chunk, std::span<const uint64_t> hashes,
            Unread& unread, StepResult& result) {
    std::vector<TokenBias>& biases = seats_[chunk.seat];
    if (chunk.sends_biases) {
      const auto sent = Read(unread.biases, chunk.bias_count);
      biases.assign(sent.begin(), sent.end());
    }
    const auto penalized = Read(unread.history, chunk.history_count);
    for (int later = chunk.draft_count; later >= 0; --later) {
      const uint64_t history = hashes[hashes.size() - 1 - later];
      const auto own =
          penalized.first(std::max(chunk.history_count - later, 0));
      result.tokens.push_back(NextToken(Adjust(history, own, biases),
                                        chunk.end_position() - later,
                                        chunk.sampling));
      if (chunk.top_logprobs != StepPlan::kNone) {
        result.scores.push_back({ScoreOf(history, result.tokens.back())});
      }
      if (chunk.also_scored != StepPlan::kNone) {
        result.scores.push_back({ScoreOf(history, chunk.also_scored)});
      }
    }
  }

  std::vector<TokenId> last_sampled_;
  TokenId last_image_ = 0;
  std::vector<std::pair<TokenId, uint64_t>> slots_{64 * kPageTokens};
  std::map<SlotId, uint64_t> states_;
  std::map<int, std::vector<TokenBias>> seats_;
};

}  // namespace lockstep::simulated

#endif  // LOCKSTEP_TESTS_WORKER_HASH_MODEL_H_
