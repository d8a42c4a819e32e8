#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GATHER_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GATHER_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>

// Kernels that fit matrices of 32-bit words to NCCL's collectives.
namespace lockstep::ops::cuda {

// Some adjacent columns of one matrix, and their place in another.
struct Strip {
  const uint32_t* from;
  uint32_t* to;
  int64_t width;
};

struct StripRows {
  int64_t count;
  int64_t from_stride;
  int64_t to_stride;
};

// One launch copies up to eight strips.
cudaError_t CopyStrips(std::span<const Strip> strips, const StripRows& rows,
                       cudaStream_t stream);

struct KeyedRows {
  uint32_t* matrix;
  const int32_t* keys;  // One for each row.
  int64_t rows;
  int64_t width;
  int64_t stride;
  int64_t key_stride;
  int64_t own_begin;
  int64_t own_end;
};

// Zeroes the rows whose key is not from `own_begin` up to `own_end`.
cudaError_t ClearForeignRows(const KeyedRows& rows, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GATHER_H_
