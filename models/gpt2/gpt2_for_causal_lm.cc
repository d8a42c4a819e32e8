#include <cmath>

#include "models/layers/text_causal_lm.h"
#include "models/registry.h"

namespace lockstep::models::gpt2 {
namespace {

struct Gpt2Config : TextConfig {
  bool scale_by_head_dim = true;
  bool scale_by_layer = false;
};

// GPT-2's linear modules are transposed, and all have a bias.
layers::LinearSpec Conv1d(const Gpt2Config& config, int layer,
                          const char* module, int64_t inputs, int64_t outputs) {
  return {config.names.InLayer(layer, module), inputs, outputs,
          /*has_bias=*/true, /*transposed=*/true};
}

layers::AttentionSpec Attention(const Gpt2Config& config, int layer) {
  const int64_t width = config.hidden_size;
  const auto qkv = Conv1d(config, layer, "attn.c_attn", width, 3 * width);
  double scale = config.scale_by_head_dim ? 1 / std::sqrt(config.head_dim) : 1;
  if (config.scale_by_layer) scale /= layer + 1;
  return {.query = {qkv, {0, width}},
          .key = {qkv, {width, 2 * width}},
          .value = {qkv, {2 * width, 3 * width}},
          .output = Conv1d(config, layer, "attn.c_proj", width, width),
          .scale = static_cast<float>(scale)};
}

layers::MlpSpec Mlp(const Gpt2Config& config, int layer) {
  const int narrow = config.hidden_size;
  const int wide = config.intermediate_size;
  return {.first = Conv1d(config, layer, "mlp.c_fc", narrow, wide),
          .down = Conv1d(config, layer, "mlp.c_proj", wide, narrow)};
}

// A trained vector for each position, which the first norm adds to the token's.
class LearnedPositions {
 public:
  LearnedPositions(const TextConfig& config, BuildContext& context)
      : table_("transformer.wpe", config.max_positions, config.hidden_size,
               context) {}

  absl::Status Apply(layers::Step& step, layers::Hidden& hidden) const {
    hidden.has_block_output = true;
    return table_.Forward(step, step.positions, hidden.block_output);
  }

 private:
  layers::Embedding table_;
};

using Layer = layers::TextDecoderLayer<layers::GroupedAttention<Attention>,
                                       layers::DenseMlp<Mlp>>;
using Gpt2ForCausalLM =
    layers::TextCausalLM<layers::TextModel<Layer, LearnedPositions>>;

absl::Status ReadSizes(const ConfigReader& json, TextConfig& config) {
  ASSIGN_OR_RETURN(config.vocab_size, json.Size("vocab_size"));
  ASSIGN_OR_RETURN(config.hidden_size, json.Size("n_embd"));
  ASSIGN_OR_RETURN(config.intermediate_size,
                   json.Size("n_inner", 4 * config.hidden_size));
  ASSIGN_OR_RETURN(config.num_layers, json.Size("n_layer"));
  ASSIGN_OR_RETURN(config.num_heads, json.Size("n_head"));
  ASSIGN_OR_RETURN(config.max_positions, json.Size("n_positions", 1024));
  if (config.hidden_size % config.num_heads != 0) {
    return Invalid("`n_head` (%d) must divide `n_embd` (%d)", config.num_heads,
                   config.hidden_size);
  }
  config.num_kv_heads = config.num_heads;
  config.head_dim = config.hidden_size / config.num_heads;
  return absl::OkStatus();
}

absl::StatusOr<Gpt2Config> CreateConfig(const ConfigReader& json) {
  Gpt2Config config;
  RETURN_IF_ERROR(ReadSizes(json, config));
  config.names = {.embedding = "transformer.wte",
                  .layers = "transformer.h",
                  .final_norm = "transformer.ln_f",
                  .attention_norm = "ln_1",
                  .mlp_norm = "ln_2"};
  config.norm_kind = ops::NormKind::kLayer;
  ASSIGN_OR_RETURN(const double epsilon,
                   json.Positive("layer_norm_epsilon", 1e-5));
  config.norm_epsilon = static_cast<float>(epsilon);
  ASSIGN_OR_RETURN(config.activation,
                   ParseActivation(json, "activation_function", "gelu_new"));
  ASSIGN_OR_RETURN(config.tie_word_embeddings,
                   json.Bool("tie_word_embeddings", true));
  ASSIGN_OR_RETURN(config.scale_by_head_dim,
                   json.Bool("scale_attn_weights", true));
  ASSIGN_OR_RETURN(config.scale_by_layer,
                   json.Bool("scale_attn_by_inverse_layer_idx", false));
  return config;
}

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(gpt2, Gpt2ForCausalLM, CreateConfig);

}  // namespace lockstep::models::gpt2
