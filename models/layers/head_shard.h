#ifndef LOCKSTEP_MODELS_LAYERS_HEAD_SHARD_H_
#define LOCKSTEP_MODELS_LAYERS_HEAD_SHARD_H_

#include <cstdint>
#include <vector>

#include "ops/partition.h"

namespace lockstep::layers {

// One rank's attention heads.
struct HeadShard {
  ops::Partition all_query_heads;
  ops::Range query_heads;
  ops::Range kv_heads;  // Another rank may hold the first or the last too.
  // For each own query head, its index among the own KV heads.
  std::vector<int32_t> kv_head_of;
};

// Shards by query head, so ranks from `heads` on get none. It keeps KV
// groups whole, unless splitting some and duplicating their KV heads lightens
// the busiest rank.
HeadShard ShardHeads(int heads, int kv_heads, int rank, int ranks);

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_HEAD_SHARD_H_
