#include "worker/attention_capture.h"

#include <algorithm>

#include "core/logging.h"

namespace lockstep {
namespace {

int64_t ValuesPerTokenAndLayer(const EngineInfo& info) {
  return int64_t{info.num_kv_heads + info.num_query_heads} * info.head_dim;
}

}  // namespace

int AttentionCapture::MaxTokens(const EngineInfo& info) {
  constexpr int64_t kValuesPerStep = int64_t{16} << 20;
  const int64_t per_token =
      std::max(info.layers_with_keys(), 1) * ValuesPerTokenAndLayer(info);
  return static_cast<int>(std::max<int64_t>(kValuesPerStep / per_token, 1));
}

AttentionCapture::AttentionCapture(const EngineInfo& info,
                                   const TextConfig& config,
                                   ops::Device& device, ops::Stream& stream)
    : info_(info), device_(device), stream_(stream) {
  for (int layer = 0; layer < config.num_layers; ++layer) {
    if (!IsLinearLayer(config, layer)) layers_.push_back(layer);
  }
}

absl::Status AttentionCapture::Prepare(const StepPlan& plan) {
  pieces_.clear();
  rows_ = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    if (chunk.inspected_count() == 0) continue;
    pieces_.push_back({{rows_, rows_ + chunk.token_count},
                       chunk.attention == AttentionParts::kKeysAndQueries});
    rows_ += chunk.token_count;
  }
  return values_.Resize(
      device_, rows_ * std::ssize(layers_) * ValuesPerTokenAndLayer(info_));
}

absl::Status AttentionCapture::Observe(int layer, Part part,
                                       const ops::ConstView& heads) {
  return stream_.CopyToHost(heads, std::as_writable_bytes(Matrix(layer, part)));
}

std::vector<AttentionSnapshot> AttentionCapture::Read() const {
  std::vector<AttentionSnapshot> snapshots;
  for (const auto& [rows, with_queries] : pieces_) {
    snapshots.push_back(
        {.model_type = info_.model_type,
         .seq_len = static_cast<int>(rows.size()),
         .head_dim = info_.head_dim,
         .num_kv_heads = info_.num_kv_heads,
         .num_query_heads = with_queries ? info_.num_query_heads : 0});
    for (const int index : layers_) {
      AttentionLayer& layer = snapshots.back().layers.emplace_back();
      layer.index = index;
      layer.keys = ByHead(index, Part::kKeys, rows);
      if (with_queries) layer.queries = ByHead(index, Part::kQueries, rows);
    }
  }
  return snapshots;
}

int AttentionCapture::HeadCount(Part part) const {
  return part == Part::kKeys ? info_.num_kv_heads : info_.num_query_heads;
}

std::span<float> AttentionCapture::Matrix(int layer, Part part) const {
  const int64_t per_head = rows_ * info_.head_dim;
  const auto place = std::ranges::lower_bound(layers_, layer);
  CHECK(place != layers_.end() && *place == layer);
  const int64_t start =
      (place - layers_.begin()) * rows_ * ValuesPerTokenAndLayer(info_) +
      (part == Part::kKeys ? 0 : per_head * info_.num_kv_heads);
  return values_.values().subspan(start, per_head * HeadCount(part));
}

std::vector<std::vector<float>> AttentionCapture::ByHead(
    int layer, Part part, ops::Range rows) const {
  const int64_t head_dim = info_.head_dim;
  std::vector<std::vector<float>> heads(HeadCount(part));
  for (std::vector<float>& head : heads) head.reserve(rows.size() * head_dim);
  auto next =
      Matrix(layer, part).begin() + rows.begin * std::ssize(heads) * head_dim;
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (std::vector<float>& head : heads) {
      head.insert(head.end(), next, next + head_dim);
      next += head_dim;
    }
  }
  return heads;
}

}  // namespace lockstep
