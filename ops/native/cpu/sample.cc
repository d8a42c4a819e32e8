#include "ops/base/sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/philox.h"

namespace lockstep::ops {
namespace {

// Weights are summed as integers, so the order of the sum does not matter. The
// likeliest token has 2^40, which leaves room for 2^23 tokens.
using Mass = int64_t;

Mass ToMass(float weight) { return static_cast<Mass>(weight * 0x1p40F); }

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

// Finds where top-k and top-p cut without sorting the vocabulary. A histogram
// of the logits shows which bucket holds the cut, and only that one is sorted.
class HistogramSampler {
 public:
  // `weights` and `ids` are scratch memory with room for the vocabulary.
  HistogramSampler(const Draw& draw, float max, float* weights, int32_t* ids)
      : draw_(draw),
        max_(max),
        // Finite, or the best token's distance of 0 would give NaN.
        buckets_per_logit_(std::min(kBucketsPerUnit / draw.temperature,
                                    std::numeric_limits<float>::max())),
        weights_(weights),
        ids_(ids) {
    cpu::Kernels().softmax_weights(draw.logits.data(), max, draw.temperature,
                                   draw.size(), weights);
  }

  int32_t Run() {
    Cut cut;
    for (int32_t id = 0; id < draw_.size(); ++id) cut.mass += MassOf(id);
    if (draw_.has_top_k() || draw_.has_top_p()) FillHistogram();
    if (draw_.has_top_k()) cut = FindCut(draw_.top_k, kUnlimited);
    if (draw_.has_top_p()) cut = FindCut(kUnlimited, draw_.Nucleus(cut.mass));
    if (draw_.min_p > 0) cut.mass -= DropUnlikely(cut);

    Mass point = draw_.PointIn(cut.mass);
    for (int32_t id = 0;; ++id) {
      if (!Keeps(cut, id)) continue;
      point -= MassOf(id);
      if (point < 0) return id;
    }
  }

 private:
  // The buckets cover a weight down to exp(-32), and a lower one has no mass.
  static constexpr int kBuckets = 1024;
  static constexpr float kBucketsPerUnit = 32;
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  struct Cut {
    int32_t last_id = -1;  // The lowest ranked token that is kept; -1 for all.
    Mass mass = 0;
  };

  Mass MassOf(int32_t id) const { return ToMass(weights_[id]); }

  bool Keeps(const Cut& cut, int32_t id) const {
    return cut.last_id < 0 || !draw_.RanksBefore(cut.last_id, id);
  }

  // Leaves no mass to the tokens that fail min-p. Returns what `cut` loses.
  Mass DropUnlikely(const Cut& cut) {
    const Mass least = draw_.LeastMass();
    Mass lost = 0;
    for (int32_t id = 0; id < draw_.size(); ++id) {
      const Mass mass = MassOf(id);
      if (mass >= least) continue;
      if (Keeps(cut, id)) lost += mass;
      weights_[id] = 0;
    }
    return lost;
  }

  // kBuckets for a token without mass.
  int BucketOf(int32_t id) const {
    const float distance = (max_ - draw_.logits[id]) * buckets_per_logit_;
    return distance < kBuckets ? static_cast<int>(distance) : kBuckets;
  }

  void FillHistogram() {
    for (int32_t id = 0; id < draw_.size(); ++id) {
      const int bucket = BucketOf(id);
      if (bucket == kBuckets) continue;
      ++counts_[bucket];
      masses_[bucket] += MassOf(id);
    }
  }

  // Keeps tokens in rank order until there are `count`, or they have `mass`.
  Cut FindCut(int64_t count, Mass mass) const {
    Cut cut;
    int bucket = 0;
    for (; bucket < kBuckets && counts_[bucket] < count &&
           cut.mass + masses_[bucket] < mass;
         ++bucket) {
      count -= counts_[bucket];
      cut.mass += masses_[bucket];
    }
    if (bucket == kBuckets) return cut;

    int32_t* end = ids_;
    for (int32_t id = 0; id < draw_.size(); ++id) {
      if (BucketOf(id) == bucket) *end++ = id;
    }
    std::sort(ids_, end, [&](int a, int b) { return draw_.RanksBefore(a, b); });
    for (const int32_t* id = ids_; count > 0 && cut.mass < mass;
         ++id, --count) {
      cut = {*id, cut.mass + MassOf(*id)};
    }
    return cut;
  }

  const Draw& draw_;
  const float max_;
  const float buckets_per_logit_;
  float* const weights_;
  int32_t* const ids_;
  std::array<int32_t, kBuckets> counts_ = {};
  std::array<Mass, kBuckets> masses_ = {};
};

// `scratch` has room for twice the vocabulary.
int32_t SampleQuickly(const Draw& draw, float* scratch) {
  const float max = cpu::Kernels().max(draw.logits.data(), draw.size());
  if (!std::isfinite(max)) return Sample::kNoToken;
  if (draw.temperature == 0) {
    return static_cast<int32_t>(std::ranges::find(draw.logits, max) -
                                draw.logits.begin());
  }
  return HistogramSampler(draw, max, scratch,
                          reinterpret_cast<int32_t*>(scratch + draw.size()))
      .Run();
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
    const int64_t per_thread = 2 * logits.size(1);
    ASSIGN_OR_RETURN(float* const scratch,
                     cpu::Reserve<float>(handle, pool.threads() * per_thread));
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
