#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_MATRIX_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_MATRIX_H_

#include <cstdint>

namespace lockstep::ops::cuda {

// A view as kernels take it. Its rows may have any alignment.
template <typename T>
struct Matrix {
  T* data = nullptr;
  int64_t stride = 0;  // In elements.
  int rows = 0;
  int columns = 0;

  constexpr T* Row(int64_t row) const { return data + row * stride; }

  // The same elements, for code that knows their type.
  template <typename U>
  constexpr Matrix<U> As() const {
    return {static_cast<U*>(data), stride, rows, columns};
  }
};

// `view` has rank 2, or is absent and gives null.
template <typename T, typename View>
Matrix<T> MatrixOf(const View& view) {
  return {reinterpret_cast<T*>(view.bytes()), view.stride(0),
          static_cast<int>(view.size(0)), static_cast<int>(view.size(1))};
}

// How many parts of `size` it takes to cover `count`.
constexpr int PartsToCover(int count, int size) {
  return (count + size - 1) / size;
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_MATRIX_H_
