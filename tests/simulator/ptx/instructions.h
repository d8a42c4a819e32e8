#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_INSTRUCTIONS_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_INSTRUCTIONS_H_

#include "tests/simulator/ptx/decoder.h"

// Each Decode function handles the statements of one opcode, or of a family.
namespace lockstep::simulator {

// integer_instructions.cc
void DecodePlain(Decoder& decoder);  // Whatever Operations spells.
void DecodeMove(Decoder& decoder);
void DecodeLogic(Decoder& decoder);

// real_instructions.cc
void DecodeReal(Decoder& decoder);
void DecodeComparison(Decoder& decoder);

// conversion_instructions.cc
void DecodeConversion(Decoder& decoder);

// memory_instructions.cc
void DecodeLoad(Decoder& decoder);
void DecodeStore(Decoder& decoder);
void DecodeAtomic(Decoder& decoder);
void DecodeAddressConversion(Decoder& decoder);
void DecodeFence(Decoder& decoder);
void DecodePrefetch(Decoder& decoder);

// copy_instructions.cc
void DecodeAsyncCopy(Decoder& decoder);

// warp_instructions.cc
void DecodeShuffle(Decoder& decoder);
void DecodeVote(Decoder& decoder);
void DecodeMatch(Decoder& decoder);
void DecodeWarpReduction(Decoder& decoder);
void DecodeBarrier(Decoder& decoder);

// matrix_instructions.cc
void DecodeMatrixLoad(Decoder& decoder);
void DecodeMatrixProduct(Decoder& decoder);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_INSTRUCTIONS_H_
