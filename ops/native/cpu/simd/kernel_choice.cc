// Picks among the kernels that the processor runs.

#include <algorithm>
#include <cstdlib>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/status_macros.h"
#include "ops/native/cpu/simd/kernels.h"

#ifdef __aarch64__
#include <asm/hwcap.h>
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace lockstep::ops::cpu {
namespace {

// The processor runs `isa`, so the system saves the registers for it.
bool HasDotProducts([[maybe_unused]] std::string_view isa) {
#ifdef __x86_64__
  if (isa == "avx512") return __builtin_cpu_supports("avx512vnni");
  unsigned features = 0;
  unsigned unused = 0;
  return isa == "avx2" &&
         __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
#elif defined(__aarch64__)
  return isa == "neon" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

enum class Bf16Products : uint8_t { kAbsent, kUnmeasured, kFaster };

// On AMD's processors they do twice the work of an f32 multiply-add in the
// same time.
Bf16Products FindBf16Products() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bf16")) {
    return __builtin_cpu_is("amd") ? Bf16Products::kFaster
                                   : Bf16Products::kUnmeasured;
  }
#endif
  return Bf16Products::kAbsent;
}

std::vector<NamedKernels> ListRunnableKernels() {
  std::vector<NamedKernels> all;
  for (const CompiledKernels& compiled : CompiledKernelsThatRun()) {
    const std::string isa(compiled.basic.isa);
    KernelTable best = compiled.basic;
    if (HasDotProducts(isa)) best.multiply_quantized = compiled.dot_products;
    all.push_back({isa, best});

    const Bf16Products bf16 = FindBf16Products();
    if (compiled.bf16_products.multiply != nullptr &&
        bf16 != Bf16Products::kAbsent) {
      best.isa = "avx512bf16";
      best.pairs = compiled.bf16_products;
      all.insert(all.end() - (bf16 == Bf16Products::kFaster ? 1 : 0),
                 {std::string(best.isa), best});
    }
    if (isa != "portable") all.push_back({isa + "-nodot", compiled.basic});
  }
  return all;
}

absl::StatusOr<const KernelTable*> SelectKernels() {
  const std::vector<NamedKernels>& all = RunnableKernels();
  const char* const wanted = std::getenv("LOCKSTEP_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return &all.front().table;

  std::vector<std::string> names;
  for (const auto& [name, table] : all) {
    if (name == absl::AsciiStrToLower(wanted)) return &table;
    names.push_back(name);
  }
  return Invalid("LOCKSTEP_CPU_ISA is \"%s\", but this processor runs only: %s",
                 wanted, absl::StrJoin(names, ", "));
}

}  // namespace

const std::vector<NamedKernels>& RunnableKernels() {
  static const auto& all = *new auto(ListRunnableKernels());
  return all;
}

const absl::StatusOr<const KernelTable*>& SelectedKernels() {
  static auto& selected = *new auto(SelectKernels());
  return selected;
}

const KernelTable& Kernels() { return *SelectedKernels().value(); }

}  // namespace lockstep::ops::cpu
