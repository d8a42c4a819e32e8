#ifndef LOCKSTEP_WORKER_STEP_PLAN_H_
#define LOCKSTEP_WORKER_STEP_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/engine.h"
#include "worker/page_pool.h"

namespace lockstep {

// The most tokens that one draw can bias or ban.
inline constexpr int kMaxBiases = 20480;

// The entries that each seat has in a rank's table of biases.
constexpr int64_t SeatWidth(int vocab_size) {
  return std::min(vocab_size, kMaxBiases);
}

// What every rank does in one step. Rank 0 decides it.
struct StepPlan {
  static constexpr int32_t kNone = -1;

  // The next tokens of one sequence.
  struct Chunk {
    int32_t first_position = 0;
    int32_t token_count = 0;
    // As in ops::StateBatch, if the model has state.
    SlotId source_slot = StatePool::kNone;
    SlotId target_slot = StatePool::kNone;
    // The positions of its tokens that belong to the step's image. Their end is
    // the image's.
    int32_t image_begin = 0;
    int32_t image_end = 0;

    // Whether the chunk ends the known tokens, so that the next one is drawn.
    // This block is about that draw.
    bool samples = false;
    // Its last tokens that are only guesses. There is a draw after each of them
    // too, with the same options.
    int32_t draft_count = 0;
    bool returns_logits = false;
    SamplingParams sampling;
    // Of `history`: the tokens that its last draw is penalized for.
    int32_t history_count = 0;
    // Ranks keep a sequence's biases at its seat, so they are sent only once.
    int32_t seat = 0;
    int32_t bias_count = 0;
    bool sends_biases = false;
    int32_t top_logprobs = kNone;  // kNone leaves the draw unscored.
    TokenId also_scored = kNone;   // A token that may replace the draw.

    // Unless it is kNone, each token's successor in the prompt is scored.
    int32_t prompt_top_logprobs = kNone;
    TokenId next_token = 0;  // The last token's successor, if none is drawn.
    AttentionParts attention = AttentionParts::kNone;

    int32_t end_position() const { return first_position + token_count; }
    bool has_image() const { return image_end > image_begin; }
    int64_t page_count() const {
      return ops::DivideRoundingUp(end_position(), ops::kPageTokens);
    }
    ops::Range BiasEntries(int64_t seat_width) const {
      return ops::Range{0, bias_count}.Shifted(seat * seat_width);
    }
    int32_t prompt_score_count() const {
      if (prompt_top_logprobs == kNone) return 0;
      return samples ? token_count - 1 : token_count;
    }
    int32_t draw_count() const { return samples ? 1 + draft_count : 0; }
    int32_t returned_logit_rows() const {
      return returns_logits ? draw_count() : 0;
    }
    int32_t scores_per_draw() const {
      return (top_logprobs == kNone ? 0 : 1) + (also_scored == kNone ? 0 : 1);
    }
    int32_t score_count() const {
      return prompt_score_count() + draw_count() * scores_per_draw();
    }
    int32_t inspected_count() const {
      return attention == AttentionParts::kNone ? 0 : token_count;
    }
  };

  // Stands for the token that the step before this one draws in `row`, which
  // the host may not have seen yet. ops::FeedTokens fills it in.
  static constexpr TokenId Placeholder(int row) { return -1 - row; }

  bool empty() const { return chunks.empty(); }
  // The sum over the chunks of `count`, a member of Chunk.
  template <typename Count>
  int64_t Total(Count count) const {
    int64_t total = 0;
    for (const Chunk& chunk : chunks) total += std::invoke(count, chunk);
    return total;
  }
  // Whether any draw has biases or penalties.
  bool adjusts_logits() const {
    return !history.empty() || Total(&Chunk::bias_count) > 0;
  }
  // Keeps the memory.
  void Clear();

  // Ranks of one group are the same build, so the words need no versioning.
  void Encode(std::vector<int32_t>& words) const;
  void Decode(std::span<const int32_t> words);

  std::vector<Chunk> chunks;
  std::vector<TokenId> tokens;    // Those of each chunk in turn.
  std::vector<PageId> pages;      // For each chunk, all up to its end.
  std::vector<TokenId> history;   // Each chunk's may hold a placeholder.
  std::vector<TokenBias> biases;  // Those of each chunk that sends them.
  // Of the one image that a chunk may have. Empty if that is the last one whose
  // pixels were sent.
  std::vector<uint8_t> pixels;
};

// What a step gives, in the order of its chunks.
struct StepResult {
  std::vector<TokenId> tokens;             // For each draw.
  std::vector<std::vector<float>> logits;  // For each that returns them.
  // For each chunk: its prompt's, then each draw's and that of `also_scored`.
  std::vector<TokenScores> scores;
  std::vector<AttentionSnapshot> attention;  // For each that is inspected.
  StepTimes times;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_PLAN_H_
