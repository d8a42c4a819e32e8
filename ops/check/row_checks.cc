// Checks of the kernels that treat each row by itself.

#include <utility>

#include "ops/base/activation.h"
#include "ops/base/add_bias.h"
#include "ops/base/add_norm.h"
#include "ops/base/norm.h"
#include "ops/base/scale.h"
#include "ops/base/select_rows.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

constexpr int64_t kRows = 3;
constexpr Range kLastRow = {kRows - 1, kRows};
constexpr std::string_view kDependsOnBatch =
    "a row has other bits alone than in a batch";

NormParams RandomNorm(Trial& trial, NormKind kind, int64_t width) {
  NormParams params = {kind, 1e-5F, trial.Random({width})};
  if (kind == NormKind::kLayer) params.bias = trial.Random({width});
  return params;
}

void TryNorm(Trial& trial, NormKind kind, int64_t width) {
  const NormParams params = RandomNorm(trial, kind, width);
  const View x = trial.Random({kRows, width});
  const View out = trial.Blank({kRows, width});
  const View alone = trial.Blank({1, width});
  trial.Run<Norm>(x, params, out);
  trial.Run<Norm>(x.Rows(kLastRow), params, alone);
  trial.Keep(out);
  trial.RequireSameBits(alone, out.Rows(kLastRow), kDependsOnBatch);
}

void TryAddNorm(Trial& trial, NormKind kind, int64_t width) {
  const NormParams params = RandomNorm(trial, kind, width);
  const View delta = trial.Random({kRows, width});
  const View residual = trial.Random({kRows, width});
  const View out = trial.Blank({kRows, width});
  trial.Run<AddNorm>(delta, params, residual, out);
  trial.Keep(residual);
  trial.Keep(out);
}

void TryActivation(Trial& trial, ActivationKind kind, bool gated,
                   int64_t width) {
  const View x = trial.Random({kRows, width}, DType::kF32, 8);
  const View multiplier = gated ? trial.Random({kRows, width}) : View();
  const View out = trial.Blank({kRows, width});
  trial.Run<Activation>(x, multiplier, kind, out);
  trial.Keep(out);
}

void TryAddBias(Trial& trial, int64_t width) {
  const View x = trial.Random({kRows, width});
  trial.Run<AddBias>(trial.Random({width}), x);
  trial.Keep(x);
}

void TryScale(Trial& trial, int64_t width) {
  const View x = trial.Random({kRows, width});
  trial.Run<Scale>(x, 0.37F);
  trial.Keep(x);
}

void TrySelectRows(Trial& trial, int64_t width) {
  const View x = trial.Random({kRows, width});
  const View out = trial.Blank({4, width});
  trial.Run<SelectRows>(x, trial.Of<int32_t>({2, 0, 2, 1}), out);
  trial.Keep(out);
}

void AddChecksOfWidth(int64_t width, bool quick,
                      std::vector<KernelCheck>& checks) {
  const auto add = [&](std::string_view kernel, std::string_view what,
                       std::function<void(Trial&)> run) {
    checks.push_back({.kernel = kernel,
                      .variant = absl::StrFormat("%swidth %d", what, width),
                      .quick = quick,
                      .run = std::move(run)});
  };
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    const char* const what = kind == NormKind::kRms ? "RMS, " : "layer, ";
    add(Norm::kName, what, [=](Trial& t) { TryNorm(t, kind, width); });
    add(AddNorm::kName, what, [=](Trial& t) { TryAddNorm(t, kind, width); });
  }
  const auto add_activation = [&](const char* what, ActivationKind kind,
                                  bool gated) {
    add(Activation::kName, what,
        [=](Trial& t) { TryActivation(t, kind, gated, width); });
  };
  add_activation("gated SiLU, ", ActivationKind::kSilu, true);
  add_activation("GELU, ", ActivationKind::kGelu, false);
  add_activation("gated tanh GELU, ", ActivationKind::kGeluTanh, true);
  add_activation("ReLU, ", ActivationKind::kRelu, false);
  add_activation("gated sigmoid, ", ActivationKind::kSigmoid, true);
  add(Scale::kName, "", [=](Trial& t) { TryScale(t, width); });
  add(AddBias::kName, "", [=](Trial& t) { TryAddBias(t, width); });
  add(SelectRows::kName, "", [=](Trial& t) { TrySelectRows(t, width); });
}

}  // namespace

std::vector<KernelCheck> RowChecks() {
  std::vector<KernelCheck> checks;
  AddChecksOfWidth(132, /*quick=*/true, checks);
  AddChecksOfWidth(4099, /*quick=*/false, checks);
  return checks;
}

}  // namespace lockstep::ops
