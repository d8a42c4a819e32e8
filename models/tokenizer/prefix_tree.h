#ifndef LOCKSTEP_MODELS_TOKENIZER_PREFIX_TREE_H_
#define LOCKSTEP_MODELS_TOKENIZER_PREFIX_TREE_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace lockstep::tokenization {

// Maps strings to numbers, and finds the ones that a text starts with.
class PrefixTree {
 public:
  static constexpr int kNone = -1;

  struct Match {
    int value = kNone;
    size_t size = 0;
  };

  // Replaces the key's value, if it has one. An empty key is left out.
  void Set(std::string_view key, int value) {
    if (key.empty()) return;
    first_bytes_.set(static_cast<uint8_t>(key[0]));
    Node node = 0;
    for (size_t i = 0; i < key.size(); ++i) {
      const Edge fresh = {static_cast<Node>(edges_.size() + 1)};
      Edge& edge = edges_.try_emplace({node, key[i]}, fresh).first->second;
      if (i + 1 == key.size()) edge.value = value;
      node = edge.to;
    }
  }

  // Visits a Match for each key, the shortest first. `text` is not empty.
  template <typename Visit>
  void ForEachPrefix(std::string_view text, Visit visit) const {
    if (!first_bytes_[static_cast<uint8_t>(text[0])]) return;
    Node node = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      const auto found = edges_.find(std::pair(node, text[i]));
      if (found == edges_.end()) return;
      const Edge& edge = found->second;
      if (edge.value != kNone) visit(Match{edge.value, i + 1});
      node = edge.to;
    }
  }

  // Of size 0 if there is none.
  Match LongestPrefix(std::string_view text) const {
    Match longest;
    ForEachPrefix(text, [&](Match match) { longest = match; });
    return longest;
  }

 private:
  using Node = uint32_t;  // The root is 0.

  struct Edge {
    Node to;
    int value = kNone;  // Of the key that ends there.
  };

  std::bitset<256> first_bytes_;
  absl::flat_hash_map<std::pair<Node, char>, Edge> edges_;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_PREFIX_TREE_H_
