#ifndef LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_GPU_FIXTURE_H_
#define LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_GPU_FIXTURE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "gtest/gtest.h"
#include "tests/simulator/inspection.h"

#define EXPECT_CUDA_OK(call) EXPECT_EQ(call, cudaSuccess)
#define ASSERT_CUDA_OK(call) ASSERT_EQ(call, cudaSuccess)
#define EXPECT_MENTIONS(text, part) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

namespace lockstep::simulator {

// Owns a test's device memory, and fails a test that leaves a fault untaken.
class GpuFixture : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_CUDA_OK(cudaSetDevice(0));
    EXPECT_CUDA_OK(cudaDeviceSynchronize());
    EXPECT_EQ(TakeFault(), "");
    for (void* const memory : allocations_) EXPECT_CUDA_OK(cudaFree(memory));
    cudaGetLastError();
  }

  template <typename T>
  T* Fresh(size_t count) {
    void*& memory = allocations_.emplace_back();
    EXPECT_CUDA_OK(cudaMalloc(&memory, count * sizeof(T)));
    return static_cast<T*>(memory);
  }

  template <typename T>
  T* Put(const std::vector<T>& values) {
    T* const memory = Fresh<T>(values.size());
    EXPECT_CUDA_OK(cudaMemcpy(memory, values.data(), values.size() * sizeof(T),
                              cudaMemcpyHostToDevice));
    EXPECT_CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy));
    return memory;
  }

  // Waits for the legacy stream, but for no stream that is non-blocking.
  template <typename T>
  static std::vector<T> Get(const T* memory, size_t count) {
    std::vector<T> values(count);
    EXPECT_CUDA_OK(cudaMemcpy(values.data(), memory, count * sizeof(T),
                              cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  std::vector<void*> allocations_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_GPU_FIXTURE_H_
