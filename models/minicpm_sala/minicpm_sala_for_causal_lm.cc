#include "models/layers/either.h"
#include "models/layers/text_causal_lm.h"
#include "models/minicpm_sala/lightning_attention.h"
#include "models/minicpm_sala/sala_config.h"
#include "models/minicpm_sala/sparse_attention.h"
#include "models/registry.h"

namespace lockstep::models::minicpm_sala {
namespace {

bool IsLightning(const Config& config, int layer) {
  return config.TypeOf(layer) == LayerType::kLinearAttention;
}

using Mixer = layers::Either<IsLightning, LightningAttention, SparseAttention>;
using Layer = layers::TextDecoderLayer<Mixer, layers::DenseMlp<>>;
using MiniCpmSalaForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(minicpm_sala, MiniCpmSalaForCausalLM,
                                  CreateConfig);

}  // namespace lockstep::models::minicpm_sala
