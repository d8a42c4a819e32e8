// What surrounds the experts' products: routing, grouping and combining.

#include "ops/base/experts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

float RoutingRank(float logit) {
  return std::isnan(logit) ? -std::numeric_limits<float>::infinity() : logit;
}

// An insertion sort that keeps only the best. Most logits lose to the worst of
// those at once.
void ChooseExperts(std::span<const float> logits, std::span<int32_t> chosen) {
  std::array<float, kMaxChoices> ranks = {};
  size_t held = 0;
  for (size_t expert = 0; expert < logits.size(); ++expert) {
    const float rank = RoutingRank(logits[expert]);
    if (held < chosen.size()) {
      ++held;
    } else if (rank <= ranks[held - 1]) {
      continue;
    }
    size_t at = held - 1;
    for (; at > 0 && ranks[at - 1] < rank; --at) {
      ranks[at] = ranks[at - 1];
      chosen[at] = chosen[at - 1];
    }
    ranks[at] = rank;
    chosen[at] = static_cast<int32_t>(expert);
  }
}

// sum += weight * term
void AddWeightedTerm(const float* term, float weight, int64_t n, float* sum) {
  constexpr int64_t kPiece = 512;
  const cpu::KernelTable& kernels = cpu::Kernels();
  std::array<float, kPiece> weighted;
  for (int64_t first = 0; first < n; first += kPiece) {
    const int64_t count = std::min(kPiece, n - first);
    kernels.scale(term + first, weight, count, weighted.data());
    kernels.add(sum + first, weighted.data(), count, sum + first);
  }
}

}  // namespace

template <>
class Operator<RouteTokens, DeviceType::kCpu, kReferenceSlot> final
    : public RouteTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const bool& renormalize, const View& chosen,
                   const View& weights) override {
    std::vector<int32_t> order(logits.size(1));
    for (int64_t token = 0; token < logits.size(0); ++token) {
      const float* const row = logits.data<float>(token);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [row](int32_t expert) {
        return RoutingRank(row[expert]);
      });
      const auto mass = [&](int64_t i) {
        return std::exp(double{row[order[i]]} - row[order[0]]);
      };
      double all = 0;
      for (int64_t i = 0; i < logits.size(1); ++i) all += mass(i);
      double share = 0;
      for (int64_t i = 0; i < chosen.size(1); ++i) share += mass(i) / all;
      for (int64_t i = 0; i < chosen.size(1); ++i) {
        *chosen.data<int32_t>(token, i) = order[i];
        *weights.data<float>(token, i) =
            static_cast<float>(mass(i) / all / (renormalize ? share : 1));
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<RouteTokens, DeviceType::kCpu, kTunedSlot> final
    : public RouteTokens {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const bool& renormalize, const View& chosen,
                   const View& weights) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    const int64_t experts = logits.size(1);
    const int64_t choices = chosen.size(1);
    cpu::ForEachRow(handle, logits.size(0), experts, [&](int64_t token) {
      const float* const row = logits.data<float>(token);
      int32_t* const best = chosen.data<int32_t>(token);
      float* const out = weights.data<float>(token);
      ChooseExperts(std::span(row, experts), std::span(best, choices));
      for (int64_t i = 0; i < choices; ++i) out[i] = row[best[i]];
      const float max = kernels.max(row, experts);
      const float sum = renormalize ? kernels.softmax_sum(out, max, choices)
                                    : kernels.softmax_sum(row, max, experts);
      kernels.softmax_weights(out, max, /*temperature=*/1, choices, out);
      kernels.scale(out, 1 / sum, choices, out);
    });
    return absl::OkStatus();
  }
};

template <>
class Operator<GroupByExpert, DeviceType::kCpu, kReferenceSlot> final
    : public GroupByExpert {
  absl::Status Run(const Handle& /*handle*/, const ConstView& chosen,
                   const View& offsets, const View& tokens,
                   const View& places) override {
    int32_t place = 0;
    for (int32_t expert = 0; expert < offsets.size(0); ++expert) {
      *offsets.data<int32_t>(expert) = place;
      for (int32_t token = 0; token < chosen.size(0); ++token) {
        for (int64_t i = 0; i < chosen.size(1); ++i) {
          if (*chosen.data<int32_t>(token, i) != expert) continue;
          *tokens.data<int32_t>(place) = token;
          *places.data<int32_t>(token, i) = place++;
        }
      }
    }
    return absl::OkStatus();
  }
};

// A counting sort, which is over before another thread would wake.
template <>
class Operator<GroupByExpert, DeviceType::kCpu, kTunedSlot> final
    : public GroupByExpert {
  absl::Status Run(const Handle& /*handle*/, const ConstView& chosen,
                   const View& offsets, const View& tokens,
                   const View& places) override {
    const std::span choices(chosen.data<int32_t>(), tokens.size(0));
    const std::span bounds(offsets.data<int32_t>(), offsets.size(0));
    std::ranges::fill(bounds, 0);
    for (const int32_t expert : choices) ++bounds[expert];
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    // Filling each group from its end leaves the bound at its start.
    for (int64_t choice = tokens.size(0) - 1; choice >= 0; --choice) {
      const int32_t place = --bounds[choices[choice]];
      places.data<int32_t>()[choice] = place;
      *tokens.data<int32_t>(place) =
          static_cast<int32_t>(choice / chosen.size(1));
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<CombineExperts, DeviceType::kCpu, kReferenceSlot> final
    : public CombineExperts {
  absl::Status Run(const Handle& /*handle*/, const ConstView& terms,
                   const ConstView& places, const ConstView& weights,
                   const SharedExpertTerm& shared, const View& out) override {
    for (int64_t token = 0; token < out.size(0); ++token) {
      for (int64_t column = 0; column < out.size(1); ++column) {
        double sum = 0;
        for (int64_t i = 0; i < places.size(1); ++i) {
          sum += double{*weights.data<float>(token, i)} *
                 *terms.data<float>(*places.data<int32_t>(token, i), column);
        }
        if (shared.values.present()) {
          sum += double{*shared.weights.data<float>(token)} *
                 *shared.values.data<float>(token, column);
        }
        *out.data<float>(token, column) = static_cast<float>(sum);
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<CombineExperts, DeviceType::kCpu, kTunedSlot> final
    : public CombineExperts {
  absl::Status Run(const Handle& handle, const ConstView& terms,
                   const ConstView& places, const ConstView& weights,
                   const SharedExpertTerm& shared, const View& out) override {
    const int64_t width = out.size(1);
    const int64_t choices = places.size(1);
    cpu::ForEachRow(handle, out.size(0), width * choices, [&](int64_t token) {
      float* const sum = out.data<float>(token);
      std::fill_n(sum, width, 0.0F);
      for (int64_t i = 0; i < choices; ++i) {
        AddWeightedTerm(terms.data<float>(*places.data<int32_t>(token, i)),
                        *weights.data<float>(token, i), width, sum);
      }
      if (shared.values.present()) {
        AddWeightedTerm(shared.values.data<float>(token),
                        *shared.weights.data<float>(token), width, sum);
      }
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(RouteTokens, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(RouteTokens, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(GroupByExpert, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(GroupByExpert, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(CombineExperts, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(CombineExperts, kCpu, kTunedSlot);

}  // namespace lockstep::ops
