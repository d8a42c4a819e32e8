#include "ops/base/sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "ops/native/cpu/candidate_tokens.h"
#include "ops/native/cpu/runtime.h"
#include "ops/philox.h"

namespace lockstep::ops {
namespace {

using cpu::Mass;
using cpu::ToMass;

// One row of the call.
struct Draw {
  Draw(const ConstView& all_logits, const SamplingRows& rows, int64_t row)
      : logits(all_logits.data<float>(row), all_logits.size(1)),
        temperature(*rows.temperatures.data<float>(row)),
        top_k(*rows.top_k.data<int32_t>(row)),
        top_p(*rows.top_p.data<float>(row)),
        min_p(*rows.min_p.data<float>(row)) {
    const auto low = static_cast<uint32_t>(*rows.seeds.data<int32_t>(row, 0));
    const auto high = static_cast<uint32_t>(*rows.seeds.data<int32_t>(row, 1));
    random_bits =
        Philox(uint64_t{high} << 32 | low, *rows.positions.data<int32_t>(row));
  }

  int32_t size() const { return static_cast<int32_t>(logits.size()); }
  bool has_top_k() const { return top_k > 0 && top_k < size(); }
  bool has_top_p() const { return top_p > 0 && top_p < 1; }
  bool RanksBefore(int32_t a, int32_t b) const {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  }
  // How much of `mass` top-p must keep.
  Mass Nucleus(Mass mass) const {
    return static_cast<Mass>(std::ceil(static_cast<double>(mass) * top_p));
  }
  // The least that a token must have to pass min-p.
  Mass LeastMass() const { return ToMass(std::min(min_p, 1.F)); }
  // A uniform point in [0, mass).
  Mass PointIn(Mass mass) const {
    return static_cast<Mass>(static_cast<__uint128_t>(random_bits) * mass >>
                             64);
  }

  std::span<const float> logits;
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  uint64_t random_bits;
};

int32_t SampleBySorting(const Draw& draw) {
  if (std::ranges::any_of(draw.logits, [](float x) { return std::isnan(x); })) {
    return Sample::kNoToken;
  }
  std::vector<int32_t> ids(draw.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, [&](int a, int b) { return draw.RanksBefore(a, b); });
  const float max = draw.logits[ids[0]];
  if (std::isinf(max)) return Sample::kNoToken;
  if (draw.temperature == 0) return ids[0];

  const auto mass_of = [&](int32_t id) {
    return ToMass(std::exp((draw.logits[id] - max) / draw.temperature));
  };
  if (draw.has_top_k()) ids.resize(draw.top_k);
  Mass mass = 0;
  for (const int32_t id : ids) mass += mass_of(id);
  const Mass needed = draw.has_top_p() ? draw.Nucleus(mass) : mass;
  while (mass - mass_of(ids.back()) >= needed ||
         mass_of(ids.back()) < draw.LeastMass()) {
    mass -= mass_of(ids.back());
    ids.pop_back();
  }

  std::ranges::sort(ids);
  Mass point = draw.PointIn(mass);
  return *std::ranges::find_if(
      ids, [&](int32_t id) { return (point -= mass_of(id)) < 0; });
}

int32_t SampleQuickly(const Draw& draw, std::byte* scratch) {
  cpu::CandidateTokens tokens(draw.logits, draw.temperature, scratch);
  if (!tokens.CanDraw()) return Sample::kNoToken;
  if (draw.temperature == 0) return tokens.Best();
  if (draw.has_top_k()) tokens.KeepCount(draw.top_k);
  if (draw.has_top_p()) {
    const Mass total = tokens.Weigh();
    tokens.KeepMass(draw.Nucleus(total), total);
  }
  return tokens.TokenAt(draw.PointIn(tokens.Weigh(draw.LeastMass())));
}

}  // namespace

template <>
class Operator<Sample, DeviceType::kCpu, kReferenceSlot> final : public Sample {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const SamplingRows& params, const View& out) override {
    for (int64_t row = 0; row < logits.size(0); ++row) {
      *out.data<int32_t>(row) = SampleBySorting(Draw(logits, params, row));
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Sample, DeviceType::kCpu, kTunedSlot> final : public Sample {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const SamplingRows& params, const View& out) override {
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    const int64_t per_thread =
        cpu::CandidateTokens::ScratchBytes(logits.size(1));
    ASSIGN_OR_RETURN(std::byte* const scratch,
                     cpu::ReserveBytes(handle, pool.threads() * per_thread));
    pool.Run(logits.size(0), [&](int64_t row, int thread) {
      *out.data<int32_t>(row) = SampleQuickly(Draw(logits, params, row),
                                              scratch + thread * per_thread);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Sample, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Sample, kCpu, kTunedSlot);

}  // namespace lockstep::ops
