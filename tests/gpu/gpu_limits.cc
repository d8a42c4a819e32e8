// Measures what GPU 0 can do, with none of Lockstep's kernels.
//
//   gpu_limits copy BYTES    prints "rate" and the bytes read plus written a
//                            second
//   gpu_limits product SIZE  prints "rate" and the operations a second of
//                            cuBLASLt's product of two square bf16 matrices

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

// What is made here lasts until the program ends, a moment later.
#define CALL_CUDA(function, ...) Require(function(__VA_ARGS__), #function)
#define CALL_CUBLAS(function, ...)                                          \
  Require(reinterpret_cast<decltype(&(function))>(FindInCublas(#function))( \
              __VA_ARGS__),                                                 \
          #function)

namespace {

[[noreturn]] void GiveUp(const char* what, const std::string& why) {
  std::fprintf(stderr, "%s failed: %s\n", what, why.c_str());
  std::exit(EXIT_FAILURE);
}

void Require(cudaError_t result, const char* call) {
  if (result != cudaSuccess) GiveUp(call, cudaGetErrorString(result));
}

void Require(cublasStatus_t result, const char* call) {
  if (result != CUBLAS_STATUS_SUCCESS) {
    GiveUp(call, "status " + std::to_string(result));
  }
}

void* FindInCublas(const char* name) {
  static void* library = dlopen("libcublasLt.so.13", RTLD_NOW);
  if (library == nullptr) GiveUp("dlopen", dlerror());
  void* const function = dlsym(library, name);
  if (function == nullptr) GiveUp("dlsym", dlerror());
  return function;
}

void* DeviceBytes(size_t bytes) {
  void* memory = nullptr;
  CALL_CUDA(cudaMalloc, &memory, bytes);
  return memory;
}

// Between 1/4 and 1, of either sign. Zeros would draw less power, and so run at
// a higher clock.
void* RandomBf16(size_t count, cudaStream_t stream) {
  std::minstd_rand random;
  std::vector<uint16_t> values(count);
  for (uint16_t& value : values) value = 0x3E80 + (random() & 0x80FF);
  const size_t bytes = count * sizeof(uint16_t);
  void* const memory = DeviceBytes(bytes);
  CALL_CUDA(cudaMemcpyAsync, memory, values.data(), bytes,
            cudaMemcpyHostToDevice, stream);
  CALL_CUDA(cudaStreamSynchronize, stream);
  return memory;
}

// The median of several rounds, after one to warm up.
double CallsPerSecond(cudaStream_t stream, const std::function<void()>& issue) {
  constexpr int kCallsPerRound = 20;
  const auto round = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCallsPerRound; ++call) issue();
    CALL_CUDA(cudaStreamSynchronize, stream);
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    return kCallsPerRound / time.count();
  };
  round();
  std::vector<double> rates(7);
  std::ranges::generate(rates, round);
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

double CopyRate(size_t bytes, cudaStream_t stream) {
  const void* const from = RandomBf16((bytes + 1) / 2, stream);
  void* const to = DeviceBytes(bytes);
  return 2.0 * bytes * CallsPerSecond(stream, [&] {
           CALL_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice,
                     stream);
         });
}

double ProductRate(size_t size, cudaStream_t stream) {
  constexpr uint64_t kWorkspaceBytes = 32 << 20;
  cublasLtHandle_t handle = nullptr;
  CALL_CUBLAS(cublasLtCreate, &handle);
  // Both factors are contiguous along the sum, as in a linear layer.
  cublasLtMatmulDesc_t product = nullptr;
  CALL_CUBLAS(cublasLtMatmulDescCreate, &product, CUBLAS_COMPUTE_32F,
              CUDA_R_32F);
  const int32_t transposed = CUBLAS_OP_T;
  CALL_CUBLAS(cublasLtMatmulDescSetAttribute, product,
              CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof(transposed));
  cublasLtMatrixLayout_t square = nullptr;
  CALL_CUBLAS(cublasLtMatrixLayoutCreate, &square, CUDA_R_16BF, size, size,
              size);
  cublasLtMatmulPreference_t preference = nullptr;
  CALL_CUBLAS(cublasLtMatmulPreferenceCreate, &preference);
  CALL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference,
              CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
              sizeof(kWorkspaceBytes));
  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  CALL_CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle, product, square, square,
              square, square, preference, 1, &best, &found);
  if (found == 0) GiveUp("cublasLtMatmulAlgoGetHeuristic", "no algorithm");

  const void* const a = RandomBf16(size * size, stream);
  const void* const b = RandomBf16(size * size, stream);
  void* const out = DeviceBytes(size * size * sizeof(uint16_t));
  void* const workspace = DeviceBytes(kWorkspaceBytes);
  const float one = 1;
  const float zero = 0;
  return 2.0 * size * size * size * CallsPerSecond(stream, [&] {
           CALL_CUBLAS(cublasLtMatmul, handle, product, &one, a, square, b,
                       square, &zero, out, square, out, square, &best.algo,
                       workspace, kWorkspaceBytes, stream);
         });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string what = argc == 3 ? argv[1] : "";
  if (what != "copy" && what != "product") {
    GiveUp("gpu_limits", "give `copy BYTES` or `product SIZE`");
  }
  const size_t size = std::stoull(argv[2]);
  cudaStream_t stream = nullptr;
  CALL_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  std::printf("rate %.6g\n", what == "copy" ? CopyRate(size, stream)
                                            : ProductRate(size, stream));
  return EXIT_SUCCESS;
}
