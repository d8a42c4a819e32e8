#include "models/layers/head_shard.h"

#include <algorithm>

#include "core/logging.h"

namespace lockstep::layers {
namespace {

ops::Range KvHeadsOf(ops::Range query_heads, int64_t group) {
  return {query_heads.begin / group,
          ops::DivideRoundingUp(query_heads.end, group)};
}

// In heads projected: a KV head has both a key and a value.
int64_t HeaviestLoad(const ops::Partition& partition, int64_t group) {
  int64_t heaviest = 0;
  for (int rank = 0; rank < partition.ranks(); ++rank) {
    heaviest =
        std::max(heaviest, partition[rank].size() +
                               2 * KvHeadsOf(partition[rank], group).size());
  }
  return heaviest;
}

}  // namespace

HeadShard ShardHeads(int heads, int kv_heads, int rank, int ranks) {
  CHECK(heads % kv_heads == 0);
  const int64_t group = heads / kv_heads;
  const auto by_head = ops::Partition::Even(heads, ranks);
  const auto by_group = ops::Partition::Even(heads, ranks, group);
  const bool keep_groups =
      ranks <= kv_heads &&
      HeaviestLoad(by_group, group) <= HeaviestLoad(by_head, group);

  HeadShard shard = {.all_query_heads = keep_groups ? by_group : by_head};
  shard.query_heads = shard.all_query_heads[rank];
  shard.kv_heads = KvHeadsOf(shard.query_heads, group);
  for (int64_t head = shard.query_heads.begin; head < shard.query_heads.end;
       ++head) {
    shard.kv_head_of.push_back(
        static_cast<int32_t>(head / group - shard.kv_heads.begin));
  }
  return shard;
}

}  // namespace lockstep::layers
