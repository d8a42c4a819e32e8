#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NARROW_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NARROW_H_

#include <cuda_runtime_api.h>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// Rounds `from` to the float type `dtype` as FromFloat does, and pads each row
// with zeros. `to` is dense and 16-byte aligned, and `padded_columns` is a
// multiple of 4. With `picked_rows`, row i is read from picked_rows[i].
cudaError_t LaunchNarrow(const Matrix<const float>& from, DType dtype, void* to,
                         int padded_columns, cudaStream_t stream,
                         const int32_t* picked_rows = nullptr);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NARROW_H_
