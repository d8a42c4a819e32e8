#ifndef LOCKSTEP_WORKER_RESULT_READER_H_
#define LOCKSTEP_WORKER_RESULT_READER_H_

#include <span>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "worker/sequence.h"
#include "worker/step_plan.h"

namespace lockstep {

// Cuts a step's result into those of its chunks, which must be asked in order.
class ResultReader {
 public:
  explicit ResultReader(StepResult& result)
      : tokens_(result.tokens),
        logits_(result.logits),
        scores_(result.scores),
        attention_(result.attention) {}

  ChunkResult Next(const StepPlan::Chunk& chunk) {
    return {.tokens = Cut(tokens_, chunk.draw_count()),
            .logits = Cut(logits_, chunk.returned_logit_rows()),
            .scores = Cut(scores_, chunk.score_count()),
            .attention = chunk.inspected_count() > 0 ? Cut(attention_, 1).data()
                                                     : nullptr};
  }

 private:
  template <typename T>
  static std::span<T> Cut(std::span<T>& unread, size_t count) {
    CHECK(count <= unread.size());
    return std::exchange(unread, unread.subspan(count)).first(count);
  }

  std::span<const TokenId> tokens_;
  std::span<std::vector<float>> logits_;
  std::span<TokenScores> scores_;
  std::span<AttentionSnapshot> attention_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RESULT_READER_H_
