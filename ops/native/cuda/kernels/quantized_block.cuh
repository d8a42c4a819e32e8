#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZED_BLOCK_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZED_BLOCK_CUH_

#include <cstdint>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/block_shape.h"
#include "ops/native/cuda/kernels/ptx.cuh"

namespace lockstep::ops::cuda {

// A block of quantized weights as a GPU orders it, which is as mma takes them.
//
// Each output's group is dealt to four lanes, a pair of neighbouring inputs at
// a time, so a warp holds eight outputs. The pairs of one lane are its share.
// A pair has the same bits in both halves of a word, and one shift and mask
// free it. The integers are in two's complement.
template <DType kFormat>
struct QuantizedBlock {
  static constexpr int kBits = QuantizedBits(kFormat);
  static constexpr int kOutputLanes = 4;
  static constexpr int kSharePairs = kBlockInputs / kOutputLanes / 2;
  static constexpr int kWordPairs = 16 / kBits;
  static constexpr int kShareWords = kSharePairs / kWordPairs;

  struct alignas(kShareWords * sizeof(uint32_t)) Share {
    // The first input of a pair, in the share of an output's `lane`th lane.
    static constexpr int InputOf(int lane, int pair) {
      return 2 * (pair * kOutputLanes + lane);
    }

    // The pair is in the low bits of each half, and others may lie above it.
    __device__ uint32_t Shifted(int pair) const {
      return words[pair / kWordPairs] >> (pair % kWordPairs * kBits);
    }

    // The pair's first integer, or with `half` 1 its second.
    __device__ int Get(int pair, int half) const {
      return static_cast<int>(Shifted(pair) << (32 - kBits - 16 * half)) >>
             (32 - kBits);
    }

    // Its bits must still be zeros.
    __device__ void Set(int pair, int half, int integer) {
      words[pair / kWordPairs] |= (integer & ((1U << kBits) - 1))
                                  << (pair % kWordPairs * kBits + 16 * half);
    }

    uint32_t words[kShareWords];
  };

  __device__ float Weight(unsigned output, unsigned input) const {
    const Share& share =
        shares[output * kOutputLanes + input / 2 % kOutputLanes];
    return share.Get(input / 2 / kOutputLanes, input % 2) *
           __half2float(scales[output]);
  }

  Share shares[kBlockOutputs * kOutputLanes];
  __half scales[kBlockOutputs];
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZED_BLOCK_CUH_
