#include "models/layers/either.h"
#include "models/layers/text_causal_lm.h"
#include "models/minicpm_sala/lightning_attention.h"
#include "models/minicpm_sala/sala_config.h"
#include "models/minicpm_sala/sparse_attention.h"
#include "models/registry.h"

namespace lockstep::models::minicpm_sala {
namespace {

using Mixer =
    layers::Either<IsLinearLayer, LightningAttention, SparseAttention>;
using Layer = layers::TextDecoderLayer<Mixer, layers::DenseMlp<>>;
using MiniCpmSalaForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(minicpm_sala, MiniCpmSalaForCausalLM,
                                  CreateConfig);

}  // namespace lockstep::models::minicpm_sala
