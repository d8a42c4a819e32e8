#include "models/gemma3/patch_attention.h"

#include <cmath>
#include <string>
#include <vector>

#include "core/status_macros.h"
#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"
#include "ops/layouts.h"

namespace lockstep::models::gemma3 {
namespace {

// The keys and values of one image. No layer reads another's, or those of an
// earlier step, so all share these pages.
class PatchCache final : public CacheAllocator {
 public:
  const ops::Tensor& Pages(int64_t patches, int64_t heads, int64_t head_dim) {
    if (pages_ == nullptr) {
      pages_ = &Declare([=](const CacheConfig& config, ops::DeviceType device) {
        // So few pages are not worth the error of integers.
        const ops::DType dtype =
            IsQuantized(config.dtype) ? ops::DType::kF16 : config.dtype;
        return ops::KvCacheGeometry(
            dtype, ops::DivideRoundingUp(patches, ops::kPageTokens), heads,
            head_dim, device);
      });
    }
    return *pages_;
  }

 private:
  const ops::Tensor* pages_ = nullptr;
};

layers::LinearSpec HeadProjection(const VisionConfig& config, int layer,
                                  const std::string& module) {
  return {config.names.InLayer(layer, "self_attn." + module),
          config.hidden_size, config.hidden_size, /*has_bias=*/true};
}

}  // namespace

PatchAttention::PatchAttention(const VisionConfig& config, int layer,
                               BuildContext& context)
    : head_dim_(config.head_dim),
      all_heads_(
          ops::Partition::Even(config.num_heads, context.placement.ranks)),
      heads_(all_heads_[context.placement.rank]),
      qkv_(
          {{HeadProjection(config, layer, "q_proj"), heads_.Scaled(head_dim_)},
           {HeadProjection(config, layer, "k_proj"), heads_.Scaled(head_dim_)},
           {HeadProjection(config, layer, "v_proj"), heads_.Scaled(head_dim_)}},
          config.patches(), context),
      output_(HeadProjection(config, layer, "out_proj"),
              all_heads_.Scaled(head_dim_), context),
      kv_head_of_(&context.parameters.Ordinals(heads_.size())),
      cache_(&context.caches.Get<PatchCache>().Pages(config.patches(),
                                                     heads_.size(), head_dim_)),
      projected_(&context.activations.Declare("projected", config.patches(),
                                              3 * heads_.size() * head_dim_)) {
  context.NeedScratch(context.placement.device->ScratchBytes(
      {.sequences = 1,
       .query_heads = static_cast<int>(heads_.size()),
       .head_dim = config.head_dim,
       .positions = config.patches()}));
}

absl::Status PatchAttention::Forward(const layers::Step& step,
                                     const ops::ConstView& x,
                                     const ops::View& out) const {
  if (heads_.size() > 0) {
    const ops::View projected =
        projected_->Matrix(step.token_count(), 3 * heads_.size() * head_dim_);
    RETURN_IF_ERROR(qkv_.Forward(step, x, projected));
    const ops::View heads = projected.SplitHeads(head_dim_);
    RETURN_IF_ERROR(ops::PrepareAttention::Call(step.handle, {}, heads, {},
                                                step.kv_slots, cache_->view()));
    RETURN_IF_ERROR(ops::PagedAttention::Call(
        step.handle, {}, heads.Slice(1, {0, heads_.size()}), cache_->view(),
        step.batch, *kv_head_of_, static_cast<float>(1 / std::sqrt(head_dim_)),
        output_.OwnInputs(step).SplitHeads(head_dim_)));
  }
  return output_.Forward(step, out);
}

}  // namespace lockstep::models::gemma3
