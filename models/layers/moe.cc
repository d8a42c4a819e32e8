#include "models/layers/moe.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "ops/base/activation.h"

namespace lockstep::layers {
namespace {

// One projection of all experts. They are stored one by one, as
// "<module>.<expert>.<part>.weight", or in one tensor of [experts, the outputs
// of each part in turn, inputs].
struct ExpertProjection {
  std::string module;
  std::string fused;
  std::vector<std::string> parts;
  int64_t experts = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;  // Of a part.
  ops::Range own_outputs;

  std::vector<WeightSlice> operator()(const WeightSource& source,
                                      int64_t expert) const {
    const std::string stack = absl::StrCat(module, ".", fused);
    const bool is_fused = source.Has(stack);
    const int64_t rows = std::ssize(parts) * outputs;
    std::vector<WeightSlice> slices;
    int64_t first = expert * rows;
    for (const std::string& part : parts) {
      if (is_fused) {
        slices.push_back({.tensor = stack,
                          .stored_outputs = experts * rows,
                          .outputs = own_outputs.Shifted(first),
                          .stored_shape = {experts, rows, inputs}});
      } else {
        slices.push_back(
            {absl::StrCat(module, ".", expert, ".", part, ".weight"), outputs,
             own_outputs});
      }
      first += outputs;
    }
    return slices;
  }
};

std::vector<Linear::Part> RouterParts(const MoeConfig& moe,
                                      const std::string& module,
                                      int64_t inputs) {
  // A small error in a router's logit can choose another expert.
  const auto whole = [&](const char* name, int64_t outputs) {
    return Linear::Part{{.module = module + name,
                         .inputs = inputs,
                         .outputs = outputs,
                         .precision = Precision::kAsStored},
                        {0, outputs}};
  };
  std::vector<Linear::Part> parts = {whole(".gate", moe.experts)};
  if (moe.shared_expert_width > 0) {
    parts.push_back(whole(".shared_expert_gate", 1));
  }
  return parts;
}

bool ExpertsShardByInput(const MoeConfig& moe, const Placement& placement) {
  return ShardsByInput(ShardOutputs(moe.expert_width, placement), placement) &&
         (moe.shared_expert_width == 0 ||
          ShardsByInput(ShardOutputs(moe.shared_expert_width, placement),
                        placement));
}

}  // namespace

Moe::Moe(const TextConfig& config, const MoeConfig& moe,
         const std::string& module, BuildContext& context)
    : gemm_(&context.gemm),
      experts_(moe.experts),
      choices_(moe.experts_per_token),
      renormalize_(moe.renormalize),
      activation_(config.activation),
      reduces_(ExpertsShardByInput(moe, context.placement)),
      out_columns_(ShardOutputs(config.hidden_size, context.placement)),
      own_out_(reduces_ ? ops::Range{0, config.hidden_size}
                        : out_columns_[context.placement.rank]),
      router_(RouterParts(moe, module, config.hidden_size),
              context.placement.max_tokens, context) {
  ActivationBuffers& buffers = context.activations;
  const int64_t tokens = context.placement.max_tokens;
  const int64_t places = tokens * choices_;
  logits_ = &buffers.Declare("router_logits", tokens, experts_ + 1);
  chosen_ = &buffers.Declare("chosen_experts", 1, places);
  weights_ = &buffers.Declare("expert_weights", 1, places);
  offsets_ = &buffers.Declare("expert_offsets", 1, experts_ + 1);
  tokens_ = &buffers.Declare("expert_tokens", 1, places);
  places_ = &buffers.Declare("expert_places", 1, places);
  wide_ = DeclareWideShard(moe.expert_width, places, context);
  // The projections are spent by the time that the terms are written.
  terms_ = &buffers.Declare("projected", places, own_out_.size());
  // On a GPU, ExpertGemm copies the input row of each place.
  const int64_t widest_input = std::max(config.hidden_size, moe.expert_width);
  context.NeedScratch(places *
                      ops::RoundUp(widest_input, ops::kCudaInputMultiple) *
                      SizeOf(ops::DType::kF32));

  DeclareExperts(module + ".experts", context);
  if (moe.shared_expert_width > 0) {
    DeclareSharedExpert(module + ".shared_expert", moe.shared_expert_width,
                        context);
  }
}

Moe::WideShard Moe::DeclareWideShard(int64_t width, int64_t max_rows,
                                     BuildContext& context) {
  WideShard wide = {.columns = ShardOutputs(width, context.placement)};
  wide.own = wide.columns[context.placement.rank];
  wide.held = reduces_ ? wide.own : ops::Range{0, width};
  projected_ =
      &context.activations.Declare("projected", max_rows, 2 * wide.own.size());
  activated_ = &context.activations.Declare(OutputLinear::kInputBuffer,
                                            max_rows, wide.held.size());
  return wide;
}

void Moe::DeclareExperts(const std::string& module, BuildContext& context) {
  const int64_t narrow = out_columns_.total();
  const int64_t width = wide_.columns.total();
  gate_up_ = &context.parameters.MatrixStack(
      experts_,
      ExpertProjection{.module = module,
                       .fused = "gate_up_proj",
                       .parts = {"gate_proj", "up_proj"},
                       .experts = experts_,
                       .inputs = narrow,
                       .outputs = width,
                       .own_outputs = wide_.own},
      narrow, {0, narrow}, context.placement.quantization);
  down_ = &context.parameters.MatrixStack(
      experts_,
      ExpertProjection{.module = module,
                       .fused = "down_proj",
                       .parts = {"down_proj"},
                       .experts = experts_,
                       .inputs = width,
                       .outputs = narrow,
                       .own_outputs = own_out_},
      width, wide_.held, context.placement.quantization);
}

void Moe::DeclareSharedExpert(const std::string& module, int64_t width,
                              BuildContext& context) {
  const int64_t tokens = context.placement.max_tokens;
  const int64_t narrow = out_columns_.total();
  const WideShard wide = DeclareWideShard(width, tokens, context);
  shared_.emplace(SharedExpert{
      .wide = wide,
      .widen = Linear({{{module + ".gate_proj", narrow, width}, wide.own},
                       {{module + ".up_proj", narrow, width}, wide.own}},
                      tokens, context),
      .down = Linear({{{module + ".down_proj", width, narrow}, own_out_}},
                     wide.held, tokens, context),
      .terms = &context.activations.Declare("shared_expert", tokens,
                                            own_out_.size())});
}

absl::StatusOr<Moe::Routes> Moe::Route(const Step& step,
                                       const ops::ConstView& x) const {
  const int64_t count = step.token_count();
  const ops::View logits = logits_->Matrix(count, experts_ + (shared_ ? 1 : 0));
  const ops::View chosen = chosen_->Integers({count, choices_});
  const ops::View weights = weights_->DenseMatrix(count, choices_);
  const ops::View offsets = offsets_->Integers({experts_ + 1});
  const ops::View tokens = tokens_->Integers({count * choices_});
  const ops::View places = places_->Integers({count, choices_});
  RETURN_IF_ERROR(router_.Forward(step, x, logits));
  RETURN_IF_ERROR(ops::RouteTokens::Call(step.handle, {},
                                         logits.Columns({0, experts_}),
                                         renormalize_, chosen, weights));
  RETURN_IF_ERROR(ops::GroupByExpert::Call(step.handle, {}, chosen, offsets,
                                           tokens, places));
  return Routes{.rows = {offsets, tokens},
                .places = places,
                .weights = weights,
                .shared_gate = logits.Columns({experts_, logits.size(1)})};
}

absl::StatusOr<ops::ConstView> Moe::Activate(
    const Step& step, const WideShard& wide,
    const ops::ConstView& gate_up) const {
  const int64_t own = wide.own.size();
  const ops::View held = activated_->Matrix(gate_up.size(0), wide.held.size());
  RETURN_IF_ERROR(
      ops::Activation::Call(step.handle, {}, gate_up.Columns({0, own}),
                            gate_up.Columns({own, 2 * own}), activation_,
                            held.Columns(wide.own.Shifted(-wide.held.begin))));
  if (!reduces_) {
    RETURN_IF_ERROR(
        step.communicator->GatherColumns(step.handle, wide.columns, held));
  }
  return held;
}

absl::StatusOr<ops::ConstView> Moe::RunExperts(
    const Step& step, const ops::ConstView& x,
    const ops::ExpertRows& rows) const {
  const int64_t places = rows.tokens.size(0);
  const ops::View gate_up = projected_->Matrix(places, 2 * wide_.own.size());
  RETURN_IF_ERROR(ops::ExpertGemm::Call(step.handle, gemm_->own_config(), x,
                                        rows, *gate_up_, gate_up));
  ASSIGN_OR_RETURN(const ops::ConstView wide, Activate(step, wide_, gate_up));
  const ops::View terms = terms_->Matrix(places, own_out_.size());
  RETURN_IF_ERROR(ops::ExpertGemm::Call(step.handle, gemm_->own_config(), wide,
                                        {.offsets = rows.offsets}, *down_,
                                        terms));
  return terms;
}

absl::StatusOr<ops::SharedExpertTerm> Moe::RunSharedExpert(
    const Step& step, const ops::ConstView& x, const ops::View& gate) const {
  if (!shared_) return ops::SharedExpertTerm();
  const SharedExpert& shared = *shared_;
  const int64_t tokens = step.token_count();
  const ops::View gate_up =
      projected_->Matrix(tokens, 2 * shared.wide.own.size());
  RETURN_IF_ERROR(shared.widen.Forward(step, x, gate_up));
  ASSIGN_OR_RETURN(const ops::ConstView wide,
                   Activate(step, shared.wide, gate_up));
  const ops::View terms = shared.terms->Matrix(tokens, own_out_.size());
  RETURN_IF_ERROR(shared.down.Forward(step, wide, terms));
  RETURN_IF_ERROR(ops::Activation::Call(step.handle, {}, gate, {},
                                        ops::ActivationKind::kSigmoid, gate));
  return ops::SharedExpertTerm{terms, gate};
}

absl::Status Moe::Forward(const Step& step, const ops::ConstView& x,
                          const ops::View& out) const {
  ASSIGN_OR_RETURN(const Routes routes, Route(step, x));
  // First, since it works in the buffer where the others leave their terms.
  ASSIGN_OR_RETURN(const ops::SharedExpertTerm shared,
                   RunSharedExpert(step, x, routes.shared_gate));
  ASSIGN_OR_RETURN(const ops::ConstView terms,
                   RunExperts(step, x, routes.rows));
  RETURN_IF_ERROR(ops::CombineExperts::Call(step.handle, {}, terms,
                                            routes.places, routes.weights,
                                            shared, out.Columns(own_out_)));
  return reduces_
             ? step.communicator->AllReduce(step.handle, out)
             : step.communicator->GatherColumns(step.handle, out_columns_, out);
}

}  // namespace lockstep::layers
