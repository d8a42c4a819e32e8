#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNELS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNELS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/native/cpu/simd/kernel_table.h"  // IWYU pragma: export

// The inner loops are compiled once for each instruction set, and one set is
// picked at run time.
namespace lockstep::ops::cpu {

// One instruction set's kernels, and those that need an extension of it.
struct CompiledKernels {
  KernelTable basic;
  decltype(KernelTable::multiply_quantized) dot_products = nullptr;
  PairKernels bf16_products;
};

// Best first. The processor may lack the extensions.
std::vector<CompiledKernels> CompiledKernelsThatRun();

struct NamedKernels {
  std::string name;  // As LOCKSTEP_CPU_ISA has it.
  KernelTable table;
};

// Best first.
const std::vector<NamedKernels>& RunnableKernels();

// The best kernels that the processor runs, or those that the environment
// variable LOCKSTEP_CPU_ISA names.
const absl::StatusOr<const KernelTable*>& SelectedKernels();

// For operators, which run only after the CPU device has checked the above.
const KernelTable& Kernels();

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_KERNELS_H_
