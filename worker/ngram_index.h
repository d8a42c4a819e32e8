#ifndef LOCKSTEP_WORKER_NGRAM_INDEX_H_
#define LOCKSTEP_WORKER_NGRAM_INDEX_H_

#include <cstdint>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "core/token.h"

namespace lockstep {

// Finds where the end of a growing text has stood before. A token takes
// constant time and memory. Thread-compatible.
class NgramIndex {
 public:
  // Longer matches count as this long.
  static constexpr int kLongestMatch = 32;

  // The `length` tokens before position `next` are also the text's last.
  struct Match {
    int next = 0;
    int length = 0;  // 0 if none was found.
  };

  int size() const { return size_; }
  const Match& match() const { return match_; }

  // Takes in `text[size()]`. The tokens before it are those of earlier calls.
  void Advance(std::span<const TokenId> text);

 private:
  // By an n-gram's hash, the position after its latest occurrence. Matches are
  // compared token by token, so a collision only hides one.
  absl::flat_hash_map<uint32_t, int> latest_;
  Match match_;
  int size_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_NGRAM_INDEX_H_
