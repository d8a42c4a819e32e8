// Checks of the kernels that rotate, store and attend to heads.

#include <array>
#include <cmath>
#include <numeric>
#include <string>

#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"
#include "ops/base/rope.h"
#include "ops/base/rope_angles.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

// One sequence, whose last `queries` tokens attend.
struct Sequence {
  DType cache;
  int64_t head_dim;
  int32_t length;
  int32_t queries;
  bool quick;
  int32_t window = 0;
  bool bidirectional = false;  // Whether the queries all see to its end.
};

// A GPU has kernels for heads of up to 32, 64, 96, 128 and 256, and for calls
// of up to 64 queries and of more.
constexpr auto kSequences = std::to_array<Sequence>({
    {DType::kF16, 64, 37, 2, true},
    {DType::kF32, 10, 37, 2, true},
    {DType::kF16, 10, 70, 70, false},
    {DType::kF16, 64, 600, 1, false},
    {DType::kF16, 64, 150, 70, false},
    {DType::kF16, 128, 530, 35, false},
    {DType::kF16, 128, 150, 70, false},
    {DType::kF16, 256, 150, 70, false},
    {DType::kF32, 64, 530, 19, false},
    {DType::kF16, 72, 70, 70, false, 0, true},
    {DType::kF16, 64, 300, 70, false, 100},
    {DType::kF16, 256, 150, 19, false, 40, true},
    {DType::kF32, 10, 150, 19, false, 40, true},
    {DType::kInt8, 10, 70, 70, false},
    {DType::kInt8, 72, 150, 19, false, 40, true},
    {DType::kInt8, 128, 300, 1, false},
    {DType::kInt8, 160, 70, 70, false},
});

constexpr int64_t kHeads = 3;
constexpr int64_t kKvHeads = 2;

void TryRopeAngles(Trial& trial) {
  const View positions = trial.Of<int32_t>({0, 1, 77, 131'071});
  const View frequencies = trial.Of<float>({1, 0.31F, 0.0125F, 1e-4F, 3e-6F});
  const View out = trial.Blank({positions.size(0), 2 * frequencies.size(0)});
  trial.Run<RopeAngles>(positions, frequencies, 1.25F, out);
  trial.Keep(out);
}

// Inspection rotates heads with this, outside PrepareAttention.
void TryRope(Trial& trial) {
  constexpr int64_t kTokens = 5;
  const View heads = trial.Random({kTokens, kHeads, 70});
  trial.Run<Rope>(trial.Random({kTokens, 66}), heads);
  trial.Keep(heads);
}

// A cache that holds one sequence, on pages in falling order.
class CachedSequence {
 public:
  CachedSequence(Trial& trial, const Sequence& sequence)
      : trial_(trial), sequence_(sequence) {
    const int32_t length = sequence.length;
    std::vector<int32_t> pages(DivideRoundingUp(length, kPageTokens));
    std::iota(pages.rbegin(), pages.rend(), 0);
    std::vector<int32_t> slots(length);
    for (int32_t token = 0; token < length; ++token) {
      slots[token] = static_cast<int32_t>(
          pages[token / kPageTokens] * kPageTokens + token % kPageTokens);
    }
    page_table_ = trial.Of(pages, std::ssize(pages));
    slots_ = trial.Of(slots);
    cache_ =
        trial.Blank(KvCacheGeometry(sequence.cache, std::ssize(pages), kKvHeads,
                                    sequence.head_dim, trial.device()));
  }

  const View& slots() const { return slots_; }
  const View& cache() const { return cache_; }

  // `queries` are those of the last tokens.
  View Attend(const ConstView& queries) const {
    const auto count = static_cast<int32_t>(queries.size(0));
    PagedBatch batch = {.query_starts = trial_.Of<int32_t>({0, count}),
                        .lengths = trial_.Of<int32_t>({sequence_.length}),
                        .page_table = page_table_,
                        .window = sequence_.window};
    if (sequence_.bidirectional) {
      batch.visible_ends = trial_.Of(std::vector(count, sequence_.length));
    }
    const View out = trial_.Blank({count, kHeads, queries.size(2)});
    const float scale = 1 / std::sqrt(static_cast<float>(queries.size(2)));
    trial_.Run<PagedAttention>(queries, cache_, batch,
                               trial_.Of<int32_t>({0, 1, 1}), scale, out);
    return out;
  }

 private:
  Trial& trial_;
  Sequence sequence_;
  View page_table_;
  View slots_;
  View cache_;
};

// A head's last dimensions are not rotated.
HeadTransforms RandomTransforms(Trial& trial, int64_t tokens,
                                int64_t head_dim) {
  const auto norm = [&] {
    return NormParams{NormKind::kRms, 1e-6F,
                      trial.Random({head_dim}, DType::kF32, 8)};
  };
  const int64_t rotated = (head_dim - 1) / 2 * 2;
  if (rotated == 0) return {norm(), norm()};
  return {norm(), norm(), trial.Random({tokens, rotated}, DType::kF32, 2)};
}

// The cache's layout is the device's own, so it shows only through attention.
void TryAttention(Trial& trial, const Sequence& sequence) {
  const int64_t head_dim = sequence.head_dim;
  const int64_t length = sequence.length;
  const int64_t count = sequence.queries;
  const CachedSequence cached(trial, sequence);
  const View heads = trial.Random({length, kHeads + 2 * kKvHeads, head_dim});
  trial.Run<PrepareAttention>(heads, RandomTransforms(trial, length, head_dim),
                              cached.slots(), cached.cache());
  const View queries =
      heads.Rows({length - count, length}).Slice(1, {0, kHeads});
  const View out = cached.Attend(queries);
  trial.Keep(out);
  if (count == 1) return;
  const Range last = {count - 1, count};
  trial.RequireSameBits(cached.Attend(queries.Rows(last)), out.Rows(last),
                        "a token has other bits in decode than in prefill");
}

// Tensor cores take the queries and the softmax's weights as f16. In int8, the
// last bit of a rotated key can also decide which integer it gets.
float ToleranceFor(DType cache) {
  if (cache == DType::kInt8) return 1e-2F;
  return cache == DType::kF16 ? 5e-3F : 1e-4F;
}

KernelCheck CheckOf(const Sequence& sequence) {
  std::string variant =
      absl::StrFormat("%s, heads of %d, %d of %d tokens", Name(sequence.cache),
                      sequence.head_dim, sequence.queries, sequence.length);
  if (sequence.window != 0) {
    absl::StrAppendFormat(&variant, ", window %d", sequence.window);
  }
  if (sequence.bidirectional) variant += ", bidirectional";
  return {"PrepareAttention, PagedAttention", variant, sequence.quick,
          ToleranceFor(sequence.cache),
          [=](Trial& t) { TryAttention(t, sequence); }};
}

}  // namespace

KernelCheck AttentionCheckFor(DType cache, int64_t head_dim) {
  return CheckOf({cache, head_dim, 135, 65, true});
}

std::vector<KernelCheck> AttentionChecks() {
  std::vector<KernelCheck> checks = {{.kernel = RopeAngles::kName,
                                      .variant = "to position 131071",
                                      .quick = true,
                                      .run = TryRopeAngles},
                                     {.kernel = Rope::kName,
                                      .variant = "66 of 70 dimensions",
                                      .run = TryRope}};
  for (const Sequence& sequence : kSequences) {
    checks.push_back(CheckOf(sequence));
  }
  return checks;
}

}  // namespace lockstep::ops
