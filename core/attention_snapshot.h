#ifndef LOCKSTEP_CORE_ATTENTION_SNAPSHOT_H_
#define LOCKSTEP_CORE_ATTENTION_SNAPSHOT_H_

#include <algorithm>
#include <string>
#include <vector>

namespace lockstep {

// What one layer's attention took in, after RoPE. Each head is
// f32[seq_len * head_dim], indexed by `position * head_dim + d`.
struct AttentionLayer {
  std::vector<std::vector<float>> keys;     // By KV head.
  std::vector<std::vector<float>> queries;  // By query head, if asked for.
  int index = 0;                            // Among all of the model's layers.

  bool operator==(const AttentionLayer&) const = default;
};

// The keys and queries of one prefill. They are vectors, not attention weights.
struct AttentionSnapshot {
  std::string model_type;
  int seq_len = 0;
  int head_dim = 0;
  int num_kv_heads = 0;
  int num_query_heads = 0;  // 0 if there are no queries.
  // A recurrent layer has no keys, and is left out.
  std::vector<AttentionLayer> layers;

  // The model's index of `layers[position]`. A backend that leaves out no layer
  // need not set any.
  int LayerIndex(int position) const {
    return std::max(position, layers[position].index);
  }

  bool operator==(const AttentionSnapshot&) const = default;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_ATTENTION_SNAPSHOT_H_
