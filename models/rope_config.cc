#include "models/rope_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

// Slows `frequency` by `factor` where `share` is 1, and not at all at 0.
float Interpolate(float frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  return static_cast<float>(frequency * (share / factor + (1 - share)));
}

void ExtendPositions(double positions, RopeConfig& rope) {
  rope.max_positions = static_cast<int>(std::clamp<double>(
      positions, rope.max_positions, ConfigReader::kMaxSize));
}

absl::Status ScaleLinear(const ConfigReader& params, RopeConfig& rope) {
  ASSIGN_OR_RETURN(const double factor, params.Positive("factor"));
  for (float& f : rope.frequencies) f = Interpolate(f, factor, 1);
  ExtendPositions(factor * rope.max_positions, rope);
  return absl::OkStatus();
}

// Slows the pairs that turn only a few times within the original context.
absl::Status ScaleLlama3(const ConfigReader& params, int original,
                         RopeConfig& rope) {
  ASSIGN_OR_RETURN(const double factor, params.Positive("factor"));
  ASSIGN_OR_RETURN(const double low, params.Positive("low_freq_factor"));
  ASSIGN_OR_RETURN(const double high, params.Positive("high_freq_factor"));
  if (high <= low) {
    return Invalid("`%s` must exceed `low_freq_factor`",
                   params.Path("high_freq_factor"));
  }
  for (float& f : rope.frequencies) {
    const double turns = original * double{f} / kTwoPi;
    f = Interpolate(f, factor, (high - turns) / (high - low));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> YarnAmplitude(const ConfigReader& params,
                                     double factor) {
  const auto gain = [factor](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  double amplitude = gain(1);
  if (params.Has("mscale") && params.Has("mscale_all_dim")) {
    ASSIGN_OR_RETURN(const double above, params.Positive("mscale"));
    ASSIGN_OR_RETURN(const double below, params.Positive("mscale_all_dim"));
    amplitude = gain(above) / gain(below);
  }
  return params.Positive("attention_factor", amplitude);
}

// As llama3, but the ramp is linear in the pair's index.
absl::Status ScaleYarn(const ConfigReader& params, int original, double theta,
                       RopeConfig& rope) {
  ASSIGN_OR_RETURN(
      const double factor,
      params.Positive("factor", 1.0 * rope.max_positions / original));
  ASSIGN_OR_RETURN(const double fast, params.Positive("beta_fast", 32));
  ASSIGN_OR_RETURN(const double slow, params.Positive("beta_slow", 1));
  ASSIGN_OR_RETURN(const bool truncate, params.Bool("truncate", true));
  ASSIGN_OR_RETURN(const double amplitude, YarnAmplitude(params, factor));

  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(original / (turns * kTwoPi)) / std::log(theta);
  };
  const double first =
      std::max(truncate ? std::floor(pair_with(fast)) : pair_with(fast), 0.0);
  const double last = std::min(
      truncate ? std::ceil(pair_with(slow)) : pair_with(slow), 2 * pairs - 1);
  const double width = last == first ? 0.001 : last - first;
  for (int pair = 0; float& f : rope.frequencies) {
    f = Interpolate(f, factor, (pair++ - first) / width);
  }
  rope.amplitude = static_cast<float>(amplitude);
  ExtendPositions(factor * original, rope);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> SlowedBy(const ConfigReader& params,
                                            const std::string& key,
                                            std::vector<float> frequencies) {
  ASSIGN_OR_RETURN(const std::vector<double> factors, params.Numbers(key));
  if (factors.size() != frequencies.size() ||
      std::ranges::any_of(factors, [](double f) { return f <= 0; })) {
    return Invalid("`%s` must list %d positive numbers, one for each pair",
                   params.Path(key), frequencies.size());
  }
  for (size_t pair = 0; pair < factors.size(); ++pair) {
    frequencies[pair] = Interpolate(frequencies[pair], factors[pair], 1);
  }
  return frequencies;
}

absl::Status ScaleLongRope(const ConfigReader& params, int original,
                           RopeConfig& rope) {
  ASSIGN_OR_RETURN(rope.long_frequencies,
                   SlowedBy(params, "long_factor", rope.frequencies));
  ASSIGN_OR_RETURN(rope.frequencies,
                   SlowedBy(params, "short_factor", rope.frequencies));
  rope.short_context = original;
  ASSIGN_OR_RETURN(
      const double factor,
      params.Positive("factor", 1.0 * rope.max_positions / original));
  const double gain =
      std::log(std::max(factor, 1.0)) / std::log(std::max(original, 2));
  ASSIGN_OR_RETURN(const double amplitude,
                   params.Positive("attention_factor", std::sqrt(1 + gain)));
  rope.amplitude = static_cast<float>(amplitude);
  return absl::OkStatus();
}

// In f32, as transformers computes them.
std::vector<float> BaseFrequencies(double theta, int head_dim) {
  std::vector<float> frequencies;
  for (int dim = 0; dim < head_dim; dim += 2) {
    const float exponent =
        static_cast<float>(dim) / static_cast<float>(head_dim);
    frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }
  return frequencies;
}

// The part of the object `key` that is about `layers`.
absl::StatusOr<ConfigReader> RopeSection(const ConfigReader& json,
                                         const std::string& key,
                                         RopeOptions::Layers layers) {
  ASSIGN_OR_RETURN(ConfigReader all, json.Object(key));
  if (layers == RopeOptions::Layers::kSliding) {
    return all.Object("sliding_attention");
  }
  if (!all.Has("full_attention")) return all;
  if (layers == RopeOptions::Layers::kFull) return all.Object("full_attention");
  return Invalid("`%s`: this family has no RoPE parameters by layer type",
                 all.Path("full_attention"));
}

absl::StatusOr<int> RotatedWidth(const ConfigReader& holder, int head_dim,
                                 bool partial) {
  ASSIGN_OR_RETURN(const double share,
                   holder.Positive("partial_rotary_factor", 1));
  if (!partial && (share != 1 || head_dim % 2 != 0)) {
    return Invalid(
        "RoPE needs an even `head_dim` and a `partial_rotary_factor` of 1, not "
        "%d and %g",
        head_dim, share);
  }
  const auto width = static_cast<int>(head_dim * std::min(share, 1.0));
  if (share > 1 || width == 0 || width % 2 != 0) {
    return Invalid(
        "`partial_rotary_factor` (%g) must select an even number of the %d "
        "values of a head",
        share, head_dim);
  }
  return width;
}

}  // namespace

absl::StatusOr<RopeConfig> ParseRopeConfig(const ConfigReader& json,
                                           int head_dim, int max_positions,
                                           const RopeOptions& options) {
  const bool sliding = options.layers == RopeOptions::Layers::kSliding;
  // A file may have gained `rope_scaling` beside its `rope_parameters`.
  ASSIGN_OR_RETURN(const ConfigReader newer,
                   RopeSection(json, "rope_parameters", options.layers));
  ConfigReader params = newer;
  if (json.Has("rope_scaling") && !sliding) {
    ASSIGN_OR_RETURN(params, RopeSection(json, "rope_scaling", options.layers));
  }
  ASSIGN_OR_RETURN(
      const int width,
      RotatedWidth(params.Has("partial_rotary_factor") ? params : json,
                   head_dim, options.partial));
  ASSIGN_OR_RETURN(double theta,
                   newer.Positive("rope_theta", options.default_theta));
  ASSIGN_OR_RETURN(
      theta, params.Has("rope_theta")
                 ? params.Positive("rope_theta")
                 : json.Positive(
                       sliding ? "rope_local_base_freq" : "rope_theta", theta));
  const std::string original_key = "original_max_position_embeddings";
  ASSIGN_OR_RETURN(const int original, (json.Has(original_key) ? json : params)
                                           .Size(original_key, max_positions));
  const std::string type_key = params.Has("rope_type") ? "rope_type" : "type";
  ASSIGN_OR_RETURN(const std::string type, params.String(type_key, "default"));

  RopeConfig rope = {.frequencies = BaseFrequencies(theta, width),
                     .max_positions = max_positions};
  if (type == "linear") {
    RETURN_IF_ERROR(ScaleLinear(params, rope));
  } else if (type == "llama3") {
    RETURN_IF_ERROR(ScaleLlama3(params, original, rope));
  } else if (type == "yarn") {
    RETURN_IF_ERROR(ScaleYarn(params, original, theta, rope));
  } else if (type == "longrope" || type == "su") {
    RETURN_IF_ERROR(ScaleLongRope(params, original, rope));
  } else if (type != "default") {
    return Invalid(
        "`%s` is \"%s\"; the supported RoPE types are default, linear, llama3, "
        "yarn and longrope",
        params.Path(type_key), type);
  }
  return rope;
}

}  // namespace lockstep
