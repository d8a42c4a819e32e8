#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/recurrent.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int kChannelThreads = 128;
// A sequence's tokens are dealt to the convolution's blocks in runs. A run is
// longer than a filter, so only the first reads the state.
constexpr int kRunTokens = 32;
constexpr int kMostRunBlocks = 8;

// A thread for each channel of each sequence, and for some of its runs.
__global__ void ConvolutionKernel(ConvolutionArguments arguments) {
  const int sequence = blockIdx.x;
  const int channels = arguments.x.columns;
  const int channel = blockIdx.y * kChannelThreads + threadIdx.x;
  const int first = arguments.states.starts[sequence];
  const int tokens = arguments.states.starts[sequence + 1] - first;
  if (tokens == 0 || channel >= channels) return;

  const int kept = arguments.taps - 1;
  const float* const filter =
      arguments.filters + int64_t{channel} * arguments.taps;
  const float* const source = arguments.states.Source(sequence);
  const auto input = [&](int token) {
    if (token >= 0) return arguments.x.Row(first + token)[channel];
    return source == nullptr
               ? 0.0F
               : source[int64_t{token + kept} * channels + channel];
  };
#pragma unroll 1
  for (int run = blockIdx.z * kRunTokens; run < tokens;
       run += gridDim.z * kRunTokens) {
#pragma unroll 1
    for (int token = run; token < min(run + kRunTokens, tokens); ++token) {
      float sum = 0;
#pragma unroll 4
      for (int tap = 0; tap <= kept; ++tap) {
        sum = fmaf(filter[tap], input(token - kept + tap), sum);
      }
      arguments.out.Row(first + token)[channel] = sum / (1 + expf(-sum));
    }
  }
  if (blockIdx.z != 0) return;
  // Within one slot, a row moves to a place that has been read already.
  float* const target = arguments.states.Target(sequence);
#pragma unroll 1
  for (int i = 0; i < kept; ++i) {
    target[int64_t{i} * channels + channel] = input(tokens - kept + i);
  }
}

__global__ void DeltaGatesKernel(DeltaGatesArguments arguments) {
  const int head = blockIdx.y * blockDim.x + threadIdx.x;
  if (head >= arguments.decays.columns) return;
  float& decay = arguments.decays.Row(blockIdx.x)[head];
  const float x = decay + arguments.biases[head];
  const float softplus = fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
  decay = expf(-arguments.speeds[head] * softplus);
  float& rate = arguments.rates.Row(blockIdx.x)[head];
  rate = 1 / (1 + expf(-rate));
}

// A block keeps one panel of one head's state in registers. Eight neighbouring
// threads share a column, and each has one quad of every band of 32 rows. In
// memory a panel is [bands][threads] quads.
constexpr int kStateColumns = 32;
constexpr int kColumnThreads = 8;
constexpr int kStateThreads = kStateColumns * kColumnThreads;
constexpr int kBandRows = kColumnThreads * kQuad;

// The inputs of some tokens, which a block fetches together so that it waits
// for global memory only once for them all.
template <int kBands>
struct StagedTokens {
  static constexpr int kTokens = 16;
  static constexpr int kQuads = kBands * kColumnThreads;

  // Rows and columns past a head's end become 0.
  __device__ void Fetch(const RecurrenceArguments& arguments, int first,
                        int tokens, int head, int first_column) {
    const int key_head = arguments.key_head_of[head];
#pragma unroll 1
    for (int i = threadIdx.x; i < tokens * kQuads; i += kStateThreads) {
      const int token = i / kQuads;
      const int quad = i % kQuads;
      queries[token][quad] =
          LoadQuad(arguments.queries.At(first + token, key_head), quad * kQuad,
                   arguments.key_dim);
      keys[token][quad] = LoadQuad(arguments.keys.At(first + token, key_head),
                                   quad * kQuad, arguments.key_dim);
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < tokens * kStateColumns; i += kStateThreads) {
      const int token = i / kStateColumns;
      const int column = first_column + i % kStateColumns;
      values[token][i % kStateColumns] =
          column < arguments.value_dim
              ? arguments.values.At(first + token, head)[column]
              : 0;
    }
    if (const int token = threadIdx.x; token < tokens) {
      decays[token] = arguments.decays.Row(first + token)[head];
      if (arguments.rates.data != nullptr) {
        rates[token] = arguments.rates.Row(first + token)[head];
      }
    }
  }

  float4 queries[kTokens][kQuads];
  float4 keys[kTokens][kQuads];
  float values[kTokens][kStateColumns];
  float decays[kTokens];
  float rates[kTokens];
};

__device__ float4 Repeated(float x) { return {x, x, x, x}; }

__device__ float4 FusedMultiplyAdd(float4 a, float4 b, float4 c) {
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z),
          fmaf(a.w, b.w, c.w)};
}

// Gives all threads of a column the same bits.
__device__ float SumInColumn(float4 terms) {
  float sum = (terms.x + terms.y) + (terms.z + terms.w);
#pragma unroll
  for (int distance = kColumnThreads / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
  return sum;
}

// Takes a column through one token, and gives its product with the query.
template <int kBands>
__device__ float AdvanceColumn(const StagedTokens<kBands>& staged, int token,
                               bool delta_rule, float4 (&state)[kBands]) {
  const int part = threadIdx.x % kColumnThreads;
  float4 key[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    key[band] = staged.keys[token][band * kColumnThreads + part];
    state[band] = state[band] * Repeated(staged.decays[token]);
  }
  float written = staged.values[token][threadIdx.x / kColumnThreads];
  if (delta_rule) {
    float4 recalled = {};
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      recalled = FusedMultiplyAdd(state[band], key[band], recalled);
    }
    written = staged.rates[token] * (written - SumInColumn(recalled));
  }
  float4 read = {};
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    state[band] = FusedMultiplyAdd(key[band], Repeated(written), state[band]);
    read = FusedMultiplyAdd(
        state[band], staged.queries[token][band * kColumnThreads + part], read);
  }
  return SumInColumn(read);
}

template <int kBands>
__global__ void __launch_bounds__(kStateThreads)
    RecurrenceKernel(RecurrenceArguments arguments) {
  using Staged = StagedTokens<kBands>;
  const int sequence = blockIdx.x;
  const int head = blockIdx.y;
  const int begin = arguments.states.starts[sequence];
  const int end = arguments.states.starts[sequence + 1];
  if (begin == end) return;

  const int first_column = blockIdx.z * kStateColumns;
  const int column = first_column + threadIdx.x / kColumnThreads;
  // A warp whose columns are all padding only helps to fetch.
  const bool computes =
      column - column % (kWarpSize / kColumnThreads) < arguments.value_dim;
  const int bands = computes ? PartsToCover(arguments.key_dim, kBandRows) : 0;
  const int64_t first_quad =
      (int64_t{head} * gridDim.z + blockIdx.z) * bands * kStateThreads +
      threadIdx.x;
  const auto* const source =
      reinterpret_cast<const float4*>(arguments.states.Source(sequence));
  float4 state[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    state[band] = source != nullptr && band < bands
                      ? source[first_quad + band * kStateThreads]
                      : float4{};
  }

  Staged& staged = *DynamicShared<Staged>();
#pragma unroll 1
  for (int first = begin; first < end; first += Staged::kTokens) {
    const int tokens = min(Staged::kTokens, end - first);
    staged.Fetch(arguments, first, tokens, head, first_column);
    __syncthreads();
#pragma unroll 1
    for (int token = 0; computes && token < tokens; ++token) {
      const float read =
          AdvanceColumn(staged, token, arguments.rates.data != nullptr, state);
      if (threadIdx.x % kColumnThreads == 0 && column < arguments.value_dim) {
        arguments.out.At(first + token, head)[column] = arguments.scale * read;
      }
    }
    __syncthreads();
  }

  auto* const target =
      reinterpret_cast<float4*>(arguments.states.Target(sequence));
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    if (band < bands) target[first_quad + band * kStateThreads] = state[band];
  }
}

template <int kBands>
cudaError_t LaunchWithBands(const RecurrenceArguments& arguments,
                            cudaStream_t stream) {
  const dim3 blocks(arguments.states.sequences, arguments.values.count,
                    PartsToCover(arguments.value_dim, kStateColumns));
  return Launch(RecurrenceKernel<kBands>,
                {blocks, kStateThreads, sizeof(StagedTokens<kBands>)}, stream,
                arguments);
}

}  // namespace

cudaError_t LaunchConvolution(const ConvolutionArguments& arguments,
                              cudaStream_t stream) {
  const int runs = PartsToCover(arguments.x.rows, kRunTokens);
  const dim3 blocks(arguments.states.sequences,
                    PartsToCover(arguments.x.columns, kChannelThreads),
                    runs < kMostRunBlocks ? runs : kMostRunBlocks);
  return Launch(ConvolutionKernel,
                {blocks, ThreadsFor(arguments.x.columns, kChannelThreads)},
                stream, arguments);
}

cudaError_t LaunchDeltaGates(const DeltaGatesArguments& arguments,
                             cudaStream_t stream) {
  const dim3 blocks(arguments.decays.rows,
                    PartsToCover(arguments.decays.columns, kWarpSize));
  return Launch(DeltaGatesKernel, {blocks, kWarpSize}, stream, arguments);
}

cudaError_t LaunchRecurrence(const RecurrenceArguments& arguments,
                             cudaStream_t stream) {
  if (arguments.key_dim <= kBandRows) {
    return LaunchWithBands<1>(arguments, stream);
  }
  if (arguments.key_dim <= 4 * kBandRows) {
    return LaunchWithBands<4>(arguments, stream);
  }
  return LaunchWithBands<kMaxHeadDim / kBandRows>(arguments, stream);
}

}  // namespace lockstep::ops::cuda
