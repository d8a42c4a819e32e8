// The stand-in computes what cuBLASLt's manual says, and refuses what it
// forbids.

#include <cublasLt.h>

#include <cmath>
#include <functional>
#include <vector>

#include "gtest/gtest.h"
#include "tests/simulator/inspection.h"

namespace lockstep::simulator {
namespace {

constexpr size_t kWorkspaceBytes = 1024;

cublasLtMatrixLayout_t NewLayout(int rows, int columns, int stride,
                                 cudaDataType type = CUDA_R_32F) {
  cublasLtMatrixLayout_t layout = nullptr;
  EXPECT_EQ(cublasLtMatrixLayoutCreate(&layout, type, rows, columns, stride),
            CUBLAS_STATUS_SUCCESS);
  return layout;
}

float* OnGpu(const std::vector<float>& values) {
  void* memory = nullptr;
  const size_t bytes = values.size() * sizeof(float);
  EXPECT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice),
            cudaSuccess);
  return static_cast<float*>(memory);
}

// The arguments of a sound call, which a test may spoil.
struct Matmul {
  Matmul() {
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
        sizeof(workspace_bytes));
    int found = 0;
    cublasLtMatmulAlgoGetHeuristic(handle, operation, a_layout, b_layout,
                                   c_layout, d_layout, preference, 1, &choice,
                                   &found);
    EXPECT_EQ(found, 1);
  }

  cublasStatus_t Run() const {
    return cublasLtMatmul(handle, operation, &alpha, a, a_layout, b, b_layout,
                          &beta, d, c_layout, d, d_layout, &choice.algo,
                          workspace, workspace_bytes, nullptr);
  }

  std::vector<float> Result() const {
    std::vector<float> values(6);
    EXPECT_EQ(cudaMemcpy(values.data(), d, values.size() * sizeof(float),
                         cudaMemcpyDeviceToHost),
              cudaSuccess);
    return values;
  }

  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulHeuristicResult_t choice = {};
  float alpha = 1;
  float beta = 0;
  // The rows of A are (1 3 5) and (2 4 6), and D's columns have a gap.
  float* a = OnGpu({1, 2, 3, 4, 5, 6});
  float* b = OnGpu({1, 10, 100, 0, 0, -1});
  float* d = OnGpu({7, 7, 7, 7, 7, 7});
  cublasLtMatrixLayout_t a_layout = NewLayout(2, 3, 2);
  cublasLtMatrixLayout_t b_layout = NewLayout(3, 2, 3);
  cublasLtMatrixLayout_t c_layout = NewLayout(2, 2, 4);
  cublasLtMatrixLayout_t d_layout = NewLayout(2, 2, 4);
  size_t workspace_bytes = kWorkspaceBytes;
  float* workspace = OnGpu(std::vector<float>(kWorkspaceBytes));
};

TEST(FakeCublasLtTest, MultipliesColumnMajorMatrices) {
  Matmul call;
  ASSERT_EQ(call.Run(), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(call.Result(), (std::vector<float>{531, 642, 7, 7, -5, -6}));

  // The rows of A become (1 2 3) and (4 5 6).
  const int32_t transposed = CUBLAS_OP_T;
  cublasLtMatmulDescSetAttribute(call.operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                 &transposed, sizeof(transposed));
  call.a = OnGpu({1, 2, 3, 0, 4, 5, 6});
  call.a_layout = NewLayout(3, 2, 4);
  call.alpha = 2;
  call.beta = -1;
  ASSERT_EQ(call.Run(), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(call.Result(), (std::vector<float>{111, 666, 7, 7, -1, -6}));
}

cublasStatus_t RunAfter(const std::function<void(Matmul&)>& spoil) {
  Matmul call;
  spoil(call);
  return call.Run();
}

TEST(FakeCublasLtTest, RefusesArgumentsInConflict) {
  const std::vector<std::function<void(Matmul&)>> mistakes = {
      [](Matmul& call) { call.a_layout = NewLayout(3, 2, 4); },
      [](Matmul& call) { call.b_layout = NewLayout(3, 2, 2); },
      [](Matmul& call) { call.c_layout = NewLayout(2, 2, 8); },
      [](Matmul& call) { cublasLtMatrixLayoutDestroy(call.a_layout); },
      [](Matmul& call) { cublasLtMatmulDescDestroy(call.operation); },
      [](Matmul& call) { call.a = nullptr; },
      [](Matmul& call) { call.choice.algo = {}; },
      [](Matmul& call) {
        call.workspace_bytes = call.choice.workspaceSize - 1;
      },
      [](Matmul& call) { call.workspace += 32; },
  };
  for (size_t i = 0; i < mistakes.size(); ++i) {
    EXPECT_EQ(RunAfter(mistakes[i]), CUBLAS_STATUS_INVALID_VALUE) << i;
  }
  const int64_t too_wide = CUBLAS_OP_T;
  EXPECT_EQ(cublasLtMatmulDescSetAttribute(Matmul().operation,
                                           CUBLASLT_MATMUL_DESC_TRANSA,
                                           &too_wide, sizeof(too_wide)),
            CUBLAS_STATUS_INVALID_VALUE);
}

TEST(FakeCublasLtTest, HoldsACallerToWhatItToldTheHeuristic) {
  const std::vector<std::function<void(Matmul&)>> mistakes = {
      [](Matmul& call) { call.b += 4; },
      [](Matmul& call) { call.c_layout = call.d_layout = NewLayout(2, 2, 2); },
      [](Matmul& call) { call.a_layout = NewLayout(2, 3, 4, CUDA_R_16BF); },
  };
  for (size_t i = 0; i < mistakes.size(); ++i) {
    EXPECT_EQ(RunAfter(mistakes[i]), CUBLAS_STATUS_NOT_SUPPORTED) << i;
  }
  EXPECT_EQ(RunAfter([](Matmul&) { cudaSetDevice(1); }),
            CUBLAS_STATUS_EXECUTION_FAILED);
  cudaSetDevice(0);
}

TEST(FakeCublasLtTest, FaultsOutsideOfMemoryAndOverwritesTheWorkspace) {
  ASSERT_EQ(RunAfter([](Matmul& call) { call.b_layout = NewLayout(3, 2, 4); }),
            CUBLAS_STATUS_SUCCESS);
  EXPECT_NE(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(TakeFault(),
            "cublasLtMatmul: B does not lie within one allocation");

  Matmul call;
  call.a = call.workspace;
  ASSERT_EQ(call.Run(), CUBLAS_STATUS_SUCCESS);
  EXPECT_TRUE(std::isnan(call.Result()[0]));
}

}  // namespace
}  // namespace lockstep::simulator
