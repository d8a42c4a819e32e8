// Measures what bounds decode and prefill on this machine, and prints it as
// JSON. It shares no code with the kernels that it is a yardstick for.
//
//   machine_limits THREADS

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/machine_limits.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// This must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Reads all of `words` as `streams` interleaved runs, and returns a checksum.
uint32_t ReadAll(const uint32_t* words, size_t count, size_t streams,
                 size_t prefetch_words) {
  const hn::ScalableTag<uint32_t> d;
  constexpr size_t kLine = 16;
  // An odd number of lines keeps the runs out of each other's cache sets.
  const size_t run = ((count / streams / kLine - 1) | 1) * kLine;
  auto sum = hn::Zero(d);
  for (size_t i = 0; i < run; i += kLine) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const uint32_t* const line = words + stream * run + i;
      if (prefetch_words != 0) __builtin_prefetch(line + prefetch_words);
      for (size_t lane = 0; lane < kLine; lane += hn::Lanes(d)) {
        sum = hn::Xor(sum, hn::Load(d, line + lane));
      }
    }
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

// Runs independent chains of multiply-adds, and returns the operations done.
double MultiplyAdd(int64_t rounds, float factor, float* result) {
  const hn::ScalableTag<float> d;
  constexpr int kChains = HWY_ARCH_ARM ? 24 : 12;
  hn::Vec<decltype(d)> chains[kChains];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) chains[i] = hn::Iota(d, factor * i);
  const auto step = hn::Iota(d, factor);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& chain : chains) chain = hn::MulAdd(step, step, chain);
  }
  auto sum = hn::Zero(d);
#pragma GCC unroll 24
  for (const auto& chain : chains) sum = hn::Add(sum, chain);
  *result = hn::GetLane(hn::SumOfLanes(d, sum));
  return 2.0 * kChains * static_cast<double>(rounds * hn::Lanes(d));
}

}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {
namespace {

HWY_EXPORT(ReadAll);
HWY_EXPORT(MultiplyAdd);

// Gives the calling thread the `index`th of the allowed cores, since threads
// that have only just started often share one.
void PinToCore(int index) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return;
  index %= CPU_COUNT(&cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && index-- != 0) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof(cores), &cores);
}

// The work a second that all threads do at once. It is a limit, so the best
// trial counts.
template <typename Work>
double Rate(int threads, const Work& work) {
  constexpr int kTrials = 5;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<double> amounts(threads);
    std::chrono::steady_clock::time_point start;
    std::barrier ready(
        threads, [&]() noexcept { start = std::chrono::steady_clock::now(); });
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      workers.emplace_back([&, thread] {
        PinToCore(thread);
        ready.arrive_and_wait();
        amounts[thread] = work(thread);
      });
    }
    workers.clear();
    const std::chrono::duration<double> took =
        std::chrono::steady_clock::now() - start;
    best = std::max(best,
                    std::reduce(amounts.begin(), amounts.end()) / took.count());
  }
  return best;
}

// With whichever number of streams and prefetch distance is fastest. Some
// processors do best when left to prefetch by themselves.
double ReadBandwidth(int threads) {
  constexpr size_t kBytes = size_t{1} << 30;  // Far more than any cache.
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) std::abort();
  madvise(memory, kBytes, MADV_HUGEPAGE);
  auto* const words = static_cast<uint32_t*>(memory);
  std::iota(words, words + kBytes / 4, 1);

  const size_t share = kBytes / 4 / threads / 1024 * 1024;
  double best = 0;
  for (const size_t streams : {4, 8, 16}) {
    for (const size_t prefetch_words : {0, 256, 1024}) {
      best = std::max(best, Rate(threads, [&](int thread) {
                        [[maybe_unused]] const volatile uint32_t checksum =
                            HWY_DYNAMIC_DISPATCH(ReadAll)(
                                words + thread * share, share, streams,
                                prefetch_words);
                        return 4.0 * static_cast<double>(share);
                      }));
    }
  }
  munmap(memory, kBytes);
  return best;
}

double FmaPeak(int threads) {
  return Rate(threads, [](int thread) {
    float result = 0;
    return HWY_DYNAMIC_DISPATCH(MultiplyAdd)(
        50'000'000, 0.37F + static_cast<float>(thread), &result);
  });
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  const int threads =
      argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (threads < 1) {
    std::fputs("usage: machine_limits THREADS\n", stderr);
    return 2;
  }
  std::printf("{\"bytes_per_second\": %.0f, \"flops\": %.0f}\n",
              lockstep::ReadBandwidth(threads), lockstep::FmaPeak(threads));
  return 0;
}
#endif  // HWY_ONCE
