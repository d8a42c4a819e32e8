// The interpreter understands all of the product's PTX, and guesses at nothing.

#include <string>

#include "tests/simulator/self_test/gpu_fixture.h"

namespace lockstep::simulator {
namespace {

TEST(PtxDecodingTest, EveryKernelOfTheProductDecodes) {
  std::string names;
  for (const KernelReport& kernel : DecodeAllKernels()) {
    EXPECT_EQ(kernel.error, "") << kernel.name;
    names += kernel.name + "\n";
  }
  for (const char* const family : {"Gemm", "Attend", "Norm", "Draw"}) {
    EXPECT_MENTIONS(names, family);
  }
}

std::string ErrorIn(const std::string& statement) {
  return DecodingError(R"(
      .version 9.0
      .target sm_80
      .address_size 64
      .visible .entry kernel() {
        .reg .b32 %r<9>;
        .reg .b64 %rd<2>;
      )" + statement + "}");
}

TEST(PtxDecodingTest, WhatIsNotSimulatedIsRefusedByName) {
  EXPECT_EQ(ErrorIn("add.s32 %r1, %r2, %r3;"), "");
  EXPECT_EQ(ErrorIn("dp4a.s32.s32 %r1, %r2, %r3, %r4;"),
            "unknown instruction dp4a.s32.s32 in "
            "`dp4a.s32.s32 %r1, %r2, %r3, %r4`");
  EXPECT_MENTIONS(ErrorIn("add.sat.s32 %r1, %r2, %r3;"), "add.sat.s32");
  EXPECT_MENTIONS(ErrorIn("ld.global.acquire.gpu.u32 %r1, [%rd1];"),
                  "unknown modifier .acquire.gpu");
  EXPECT_MENTIONS(ErrorIn("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                          "{%r1,%r2,%r3,%r4}, {%r5,%r6}, {%r7}, "
                          "{%r1,%r2,%r3,%r4};"),
                  "unknown instruction mma.sync.aligned.m16n8k8");
  EXPECT_MENTIONS(ErrorIn("atom.global.add.f32 %r1, [%rd1], %r2;"),
                  "integer atomics");
  EXPECT_MENTIONS(ErrorIn("bar.sync 1;"), "only barrier 0");
  EXPECT_MENTIONS(ErrorIn("call.uni helper;"), "calls are not simulated");
  EXPECT_MENTIONS(ErrorIn("mov.u32 %r1, %smid;"), "unknown name %smid");
}

TEST(PtxDecodingTest, MalformedTextIsRefused) {
  EXPECT_MENTIONS(ErrorIn("add.s32 %r1, %r2;"), "too few operands");
  EXPECT_MENTIONS(ErrorIn("neg.s32 %r1, %r2, %r3;"), "too many operands");
  EXPECT_MENTIONS(ErrorIn("add.s64 %r1, %rd1, 1;"), "too narrow");
  EXPECT_MENTIONS(ErrorIn("bra nowhere;"), "unknown label nowhere");
  EXPECT_MENTIONS(ErrorIn("{"), "a block does not end");
  EXPECT_MENTIONS(DecodingError(".texture t;"), "unknown directive .texture");
}

}  // namespace
}  // namespace lockstep::simulator
