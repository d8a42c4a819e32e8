#include <cmath>
#include <cstring>

#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/ptx.cuh"
#include "tests/simulator/self_test/probes.h"

namespace lockstep::simulator {
namespace {

using ops::cuda::DynamicShared;
using ops::cuda::kAllLanes;

__global__ void Add(const int* in, int addend, int* out) {
  *out = *in + addend;
}

__global__ void ReadShared(int* out, int words) {
  int& last = DynamicShared<int>()[words - 1];
  out[blockIdx.x] = last;
  last = 0;
}

template <typename To, typename From>
__host__ __device__ To Reinterpreted(From from) {
  To to = 0;
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// A GPU's NaN has other bits than the host's.
template <typename T>
__host__ __device__ uint64_t BitsOf(T value) {
  return value == value ? Reinterpreted<uint64_t>(value) : 1;
}

template <typename T>
__host__ __device__ void CalculateIntegers(T a, T b, uint64_t*& out) {
  using Unsigned = std::make_unsigned_t<T>;
  const int shift = b & (8 * sizeof(T) - 1);
  const T divisor = b == 0 || b == static_cast<T>(-1) ? 3 : b;
  *out++ = static_cast<T>(Unsigned(a) * Unsigned(b) - Unsigned(a));
  *out++ = a / divisor;
  *out++ = a % divisor;
  *out++ = a / 7;
  *out++ = a >> shift;
  *out++ = Unsigned(a) << shift;
  *out++ = a < b ? a : b;
  *out++ = a >= b ? (a >> 5 & 0x7FF) : ~a ^ b;
  *out++ = BitsOf(static_cast<float>(a));
  *out++ = BitsOf(static_cast<double>(a));
}

template <typename T>
__host__ __device__ void CalculateReals(T a, T b, uint64_t*& out) {
  *out++ = BitsOf(a - b);
  *out++ = BitsOf(a * b);
  *out++ = BitsOf(a / b);
  *out++ = BitsOf(std::fma(a, b, -a));
  *out++ = BitsOf(std::sqrt(a));
  *out++ = BitsOf(std::floor(a));
  *out++ = BitsOf(std::rint(a));
  *out++ = BitsOf(std::copysign(a, b));
  *out++ = (a < b ? 1 : 0) | (a == b ? 2 : 0) | (!(a >= b) ? 4 : 0);
  *out++ = std::fabs(a) < 0x1p31F ? static_cast<int32_t>(a) : 0;
  *out++ = a >= 0 && a < 0x1p64F ? static_cast<uint64_t>(a) : 0;
}

// On the host, NVIDIA's headers convert 16-bit numbers in software.
__host__ __device__ void CalculateAll(const Operands& in, uint64_t* out) {
  const auto [a, b] = in;
  CalculateIntegers<uint32_t>(a, b, out);
  CalculateIntegers<int32_t>(a, b, out);
  CalculateIntegers<uint64_t>(a, b, out);
  CalculateIntegers<int64_t>(a, b, out);
  const auto single = Reinterpreted<float>(a);
  CalculateReals(single, Reinterpreted<float>(b), out);
  CalculateReals(Reinterpreted<double>(a), Reinterpreted<double>(b), out);
  *out++ = static_cast<int8_t>(a) * static_cast<int16_t>(b);
  *out++ = int64_t{static_cast<int32_t>(a)} * static_cast<int32_t>(b);
  *out++ = BitsOf(static_cast<float>(Reinterpreted<double>(a)));
  *out++ = BitsOf(static_cast<double>(single));
  *out++ = BitsOf(__half2float(__ushort_as_half(a)));
  *out++ = BitsOf(__bfloat162float(__ushort_as_bfloat16(a)));
  *out++ = __half_as_ushort(__float2half_rn(single));
  *out++ = __half_as_ushort(__float2half_rz(single));
  *out++ = __bfloat16_as_ushort(__float2bfloat16_rn(single));
  *out++ = __bfloat16_as_ushort(__float2bfloat16_rz(single));
}

__global__ void Calculate(const Operands* in, Results* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) CalculateAll(in[i], out[i].data());
}

__global__ void Exchange(const int* in, Exchanged* out) {
  __shared__ int total;
  const int value = in[threadIdx.x];
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, value);
  out[threadIdx.x] = {in[threadIdx.x % kWarpLanes / (kWarpLanes - 1)],
                      __shfl_sync(kAllLanes, value, 5),
                      __shfl_sync(kAllLanes, value, 5, 8),
                      __shfl_up_sync(kAllLanes, value, 3),
                      __shfl_up_sync(kAllLanes, value, 3, 8),
                      __shfl_down_sync(kAllLanes, value, 3),
                      __shfl_down_sync(kAllLanes, value, 3, 8),
                      __shfl_xor_sync(kAllLanes, value, 5),
                      __ballot_sync(kAllLanes, value & 1),
                      __reduce_add_sync(kAllLanes, value),
                      __syncthreads_count(value & 1),
                      total};
}

// These two use the product's wrappers, whose operand order is so checked too.

template <typename T>
__global__ void MultiplyAdd(Fragments* lanes) {
  Fragments& own = lanes[threadIdx.x];
  const auto pair = [](const auto& values, int index) {
    return ops::cuda::PackPair<T>(values[2 * index], values[2 * index + 1]);
  };
  const uint32_t a[] = {pair(own.a, 0), pair(own.a, 1), pair(own.a, 2),
                        pair(own.a, 3)};
  float sum[] = {own.sum[0], own.sum[1], own.sum[2], own.sum[3]};
  ops::cuda::MultiplyAdd<T>(a, pair(own.b, 0), pair(own.b, 1), sum);
  own.sum = {sum[0], sum[1], sum[2], sum[3]};
}

// The product has no use for the narrower forms.
#define LOAD_FEWER_MATRICES(form, registers)                              \
  asm volatile("ldmatrix.sync.aligned.m8n8" form ".shared.b16 " registers \
               ", [%2];"                                                  \
               : "+r"(out[0]), "+r"(out[1])                               \
               : "r"(ops::cuda::SharedAddress(row))                       \
               : "memory")

__global__ void LoadMatrices(uint4* lanes, int matrices, bool transposed) {
  __shared__ uint4 rows[kWarpLanes];
  // Out of order, so that each lane's address matters.
  uint4* const row = &rows[(threadIdx.x * 5 + 3) % kWarpLanes];
  *row = lanes[threadIdx.x];
  __syncwarp();
  uint32_t out[4] = {};
  if (transposed) {
    if (matrices == 1) LOAD_FEWER_MATRICES(".x1.trans", "{%0}");
    if (matrices == 2) LOAD_FEWER_MATRICES(".x2.trans", "{%0,%1}");
    if (matrices == 4) ops::cuda::LoadMatricesTransposed(row, out);
  } else {
    if (matrices == 1) LOAD_FEWER_MATRICES(".x1", "{%0}");
    if (matrices == 2) LOAD_FEWER_MATRICES(".x2", "{%0,%1}");
    if (matrices == 4) ops::cuda::LoadMatrices(row, out);
  }
  lanes[threadIdx.x] = {out[0], out[1], out[2], out[3]};
}

}  // namespace

cudaError_t LaunchAdd(const int* in, int addend, int* out,
                      const ProbeShape& shape) {
  void* arguments[] = {&in, &addend, &out};
  return cudaLaunchKernel(Add, shape.blocks, shape.threads, arguments,
                          shape.shared_bytes, shape.stream);
}

cudaError_t LaunchReadShared(int* out, const ProbeShape& shape) {
  int words = shape.shared_bytes / sizeof(int);
  void* arguments[] = {&out, &words};
  return cudaLaunchKernel(ReadShared, shape.blocks, shape.threads, arguments,
                          shape.shared_bytes, shape.stream);
}

const void* ReadSharedKernel() {
  return reinterpret_cast<const void*>(ReadShared);
}

Results CalculateOnHost(const Operands& operands) {
  Results results = {};
  CalculateAll(operands, results.data());
  return results;
}

cudaError_t LaunchCalculate(const Operands* in, Results* out, int count) {
  constexpr int kThreads = 80;  // The last warp is half empty.
  Calculate<<<count / kThreads + 1, kThreads>>>(in, out, count);
  return cudaGetLastError();
}

cudaError_t LaunchExchange(const int* in, Exchanged* out, int count) {
  Exchange<<<1, count>>>(in, out);
  return cudaGetLastError();
}

cudaError_t LaunchMultiplyAdd(Fragments* lanes, bool f16) {
  if (f16) {
    MultiplyAdd<__half><<<1, kWarpLanes>>>(lanes);
  } else {
    MultiplyAdd<__nv_bfloat16><<<1, kWarpLanes>>>(lanes);
  }
  return cudaGetLastError();
}

cudaError_t LaunchLoadMatrices(MatrixRow* lanes, int matrices,
                               bool transposed) {
  LoadMatrices<<<1, kWarpLanes>>>(reinterpret_cast<uint4*>(lanes), matrices,
                                  transposed);
  return cudaGetLastError();
}

}  // namespace lockstep::simulator
