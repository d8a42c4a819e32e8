#include "worker/rpc/bulk.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

using PieceSink = absl::FunctionRef<void(wire::Bulk)>;
using Heads = std::vector<std::vector<float>>;

constexpr size_t kPieceValues = size_t{1} << 16;
constexpr size_t kPieceScores = size_t{1} << 10;
// Far above any model's. It only keeps a bad number from taking all memory.
constexpr int kMaxSnapshotLayers = 1 << 16;

// Calls `visit` at least once, so that an empty head keeps its place.
template <typename T, typename Visit>
void ForEachSlice(const std::vector<T>& items, size_t size, Visit visit) {
  std::span<const T> rest = items;
  do {
    const size_t count = std::min(size, rest.size());
    visit(rest.first(count));
    rest = rest.subspan(count);
  } while (!rest.empty());
}

size_t HeadBytes(const Heads& heads) {
  size_t bytes = 0;
  for (const std::vector<float>& head : heads) {
    bytes += head.size() * sizeof(float);
  }
  return bytes;
}

void CutHeads(int layer, bool queries, const Heads& heads, PieceSink send) {
  for (int head = 0; std::cmp_less(head, heads.size()); ++head) {
    ForEachSlice(heads[head], kPieceValues, [&](std::span<const float> values) {
      wire::Bulk piece;
      wire::Attention::Run& run = *piece.mutable_attention()->add_runs();
      run.set_layer(layer);
      run.set_queries(queries);
      run.set_head(head);
      run.set_values(FloatBytes(values));
      send(std::move(piece));
    });
  }
}

void CutAttention(const AttentionSnapshot& snapshot, PieceSink send) {
  wire::Bulk piece;
  wire::Attention& shape = *piece.mutable_attention();
  shape.set_model_type(snapshot.model_type);
  shape.set_num_layers(static_cast<int>(snapshot.layers.size()));
  shape.set_seq_len(snapshot.seq_len);
  shape.set_head_dim(snapshot.head_dim);
  shape.set_num_kv_heads(snapshot.num_kv_heads);
  shape.set_num_query_heads(snapshot.num_query_heads);
  for (int i = 0; i < shape.num_layers(); ++i) {
    shape.add_layer_indices(snapshot.LayerIndex(i));
  }
  send(std::move(piece));
  for (int i = 0; std::cmp_less(i, snapshot.layers.size()); ++i) {
    CutHeads(i, /*queries=*/false, snapshot.layers[i].keys, send);
    CutHeads(i, /*queries=*/true, snapshot.layers[i].queries, send);
  }
}

absl::Status MalformedBulk(const char* what) {
  return Error(absl::StatusCode::kInternal, "the worker sent %s", what);
}

absl::Status AppendFloats(const std::string& bytes,
                          std::vector<float>& values) {
  if (bytes.size() % sizeof(float) != 0) return MalformedBulk("part of an f32");
  if (bytes.empty()) return absl::OkStatus();
  const size_t start = values.size();
  values.resize(start + (bytes.size() / sizeof(float)));
  std::memcpy(&values[start], bytes.data(), bytes.size());
  return absl::OkStatus();
}

absl::Status AppendRun(const wire::Attention::Run& run,
                       AttentionSnapshot& snapshot) {
  if (static_cast<size_t>(run.layer()) >= snapshot.layers.size()) {
    return MalformedBulk("attention for a layer that there is not");
  }
  AttentionLayer& layer = snapshot.layers[run.layer()];
  Heads& heads = run.queries() ? layer.queries : layer.keys;
  const auto head = static_cast<size_t>(run.head());
  if (head > heads.size()) return MalformedBulk("attention heads out of order");
  if (head == heads.size()) heads.emplace_back();
  return AppendFloats(run.values(), heads[head]);
}

absl::Status AppendAttention(const wire::Attention& piece,
                             std::shared_ptr<AttentionSnapshot>& snapshot) {
  if (snapshot == nullptr) {
    if (piece.num_layers() < 0 || piece.num_layers() > kMaxSnapshotLayers) {
      return MalformedBulk("an impossible number of layers");
    }
    snapshot = std::make_shared<AttentionSnapshot>(AttentionSnapshot{
        .model_type = piece.model_type(),
        .seq_len = piece.seq_len(),
        .head_dim = piece.head_dim(),
        .num_kv_heads = piece.num_kv_heads(),
        .num_query_heads = piece.num_query_heads(),
        .layers = std::vector<AttentionLayer>(piece.num_layers())});
    for (int i = 0; i < piece.num_layers(); ++i) {
      snapshot->layers[i].index =
          i < piece.layer_indices_size() ? piece.layer_indices(i) : i;
    }
  }
  for (const wire::Attention::Run& run : piece.runs()) {
    RETURN_IF_ERROR(AppendRun(run, *snapshot));
  }
  return absl::OkStatus();
}

}  // namespace

bool WantsBulk(const EngineRequest& request) {
  return request.want_logits || request.prompt_logprobs ||
         request.attention != AttentionParts::kNone;
}

size_t BulkBytes(const EngineOutput& output) {
  size_t bytes = output.logits.size() * sizeof(float);
  for (const TokenScores& scores : output.prompt_scores) {
    bytes += sizeof(scores) + (scores.top.size() * sizeof(TokenScores::Entry));
  }
  if (output.attention != nullptr) {
    for (const AttentionLayer& layer : output.attention->layers) {
      bytes += HeadBytes(layer.keys) + HeadBytes(layer.queries);
    }
  }
  return bytes == 0 ? 0 : sizeof(output) + bytes;
}

void CutBulk(const EngineOutput& output, PieceSink send) {
  if (!output.logits.empty()) {
    ForEachSlice(output.logits, kPieceValues, [&](std::span<const float> some) {
      wire::Bulk piece;
      piece.set_logits(FloatBytes(some));
      send(std::move(piece));
    });
  }
  if (!output.prompt_scores.empty()) {
    ForEachSlice(output.prompt_scores, kPieceScores,
                 [&](std::span<const TokenScores> some) {
                   wire::Bulk piece;
                   for (const TokenScores& scores : some) {
                     *piece.add_prompt_scores() = ToWire(scores);
                   }
                   send(std::move(piece));
                 });
  }
  if (output.attention != nullptr) CutAttention(*output.attention, send);
}

absl::Status AppendBulk(const wire::Bulk& piece, EngineOutput& output) {
  RETURN_IF_ERROR(AppendFloats(piece.logits(), output.logits));
  for (const wire::TokenScores& scores : piece.prompt_scores()) {
    output.prompt_scores.push_back(FromWire(scores));
  }
  if (!piece.has_attention()) return absl::OkStatus();
  return AppendAttention(piece.attention(), output.attention);
}

}  // namespace lockstep
