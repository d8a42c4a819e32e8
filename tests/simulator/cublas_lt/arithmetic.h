#ifndef LOCKSTEP_TESTS_SIMULATOR_CUBLAS_LT_ARITHMETIC_H_
#define LOCKSTEP_TESTS_SIMULATOR_CUBLAS_LT_ARITHMETIC_H_

#include <library_types.h>

#include <cstdint>

namespace lockstep::simulator::cublas_lt {

// Of a column-major matrix.
struct Layout {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;  // Elements from one column to the next.

  int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  bool operator==(const Layout&) const = default;
};

struct Matrix {
  Layout layout;
  const void* device_address = nullptr;
  bool transposed = false;
};

// d = alpha * a * b + beta * c, where `c` is read only if beta is not 0.
struct Product {
  Matrix a, b, c, d;
  float alpha = 1;
  float beta = 0;
  Matrix workspace;
  // Columns of `d` before this one get the bits of Lockstep's own kernels on
  // the simulator. In the rest, each sum is made of two halves.
  int64_t first_split_column = 0;
  bool drops_first_term = false;
};

// For a StreamWork. It fills the workspace with NaNs first, and faults if a
// matrix does not lie within one allocation.
void Compute(const Product& product);

}  // namespace lockstep::simulator::cublas_lt

#endif  // LOCKSTEP_TESTS_SIMULATOR_CUBLAS_LT_ARITHMETIC_H_
