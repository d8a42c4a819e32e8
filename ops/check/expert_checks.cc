// Checks of the kernels of a mixture of experts.

#include "ops/base/experts.h"
#include "ops/check/checked_weights.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

constexpr int64_t kCheckedExperts = 5;
constexpr int64_t kCheckedChoices = 2;
constexpr int64_t kCheckedExpertInputs = 72;
constexpr int64_t kCheckedExpertOutputs = 40;

struct CheckedRoutes {
  View weights;
  View places;
  ExpertRows rows;
};

CheckedRoutes RouteAtRandom(Trial& trial, int64_t count, bool renormalize) {
  const Geometry choices(DType::kI32, {count, kCheckedChoices});
  const View chosen = trial.Blank(choices);
  const View weights = trial.Blank({count, kCheckedChoices});
  trial.Run<RouteTokens>(trial.Random({count, kCheckedExperts}), renormalize,
                         chosen, weights);
  const View offsets = trial.Blank({DType::kI32, {kCheckedExperts + 1}});
  const View tokens = trial.Blank({DType::kI32, {choices.elements()}});
  const View places = trial.Blank(choices);
  trial.Run<GroupByExpert>(chosen, offsets, tokens, places);
  return {weights, places, {offsets, tokens}};
}

void TryRouting(Trial& trial, bool renormalize) {
  constexpr int64_t kTokens = 19;
  const CheckedRoutes routes = RouteAtRandom(trial, kTokens, renormalize);
  const View terms =
      trial.Random({kTokens * kCheckedChoices, kCheckedExpertOutputs});
  const View shared = trial.Random({kTokens, kCheckedExpertOutputs});
  const SharedExpertTerm term = {shared, trial.Random({kTokens, 1})};
  const View out = trial.Blank({kTokens, kCheckedExpertOutputs});
  trial.Run<CombineExperts>(terms, routes.places, routes.weights, term, out);
  trial.Keep(out);
}

void TryExpertGemm(Trial& trial, DType dtype, int64_t tokens) {
  const CheckedRoutes routes = RouteAtRandom(trial, tokens, true);
  const int64_t stacked =
      kCheckedExperts * RoundUp(kCheckedExpertOutputs, kPanelWidth);
  const View b =
      RandomPackedWeights(trial, dtype, stacked, kCheckedExpertInputs);
  const View out =
      trial.Blank({tokens * kCheckedChoices, kCheckedExpertOutputs});
  trial.Run<ExpertGemm>(trial.Random({tokens, kCheckedExpertInputs}),
                        routes.rows, b, out);
  trial.Keep(out);
}

}  // namespace

std::vector<KernelCheck> ExpertChecks(DeviceType device) {
  std::vector<KernelCheck> checks;
  for (const bool renormalize : {true, false}) {
    checks.push_back({.kernel = "RouteTokens, GroupByExpert, CombineExperts",
                      .variant = renormalize ? "renormalized" : "plain",
                      .quick = renormalize,
                      .run = [=](Trial& t) { TryRouting(t, renormalize); }});
  }
  for (const DType dtype : kCheckedWeightTypes) {
    // On a GPU, they reach each tile that experts use.
    for (const int64_t tokens : {1, 17, 33, 90}) {
      checks.push_back(
          {.kernel = ExpertGemm::kName,
           .variant = absl::StrFormat("%s, %d tokens", Name(dtype), tokens),
           .quick = tokens == 1 && dtype == DType::kBf16,
           .tolerance = ProductTolerance(device, dtype),
           .run = [=](Trial& t) { TryExpertGemm(t, dtype, tokens); }});
    }
  }
  return checks;
}

}  // namespace lockstep::ops
