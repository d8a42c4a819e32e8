// Checks of the kernels that use packed weights.

#include <array>

#include "ops/base/embedding.h"
#include "ops/base/gemm.h"
#include "ops/check/checked_weights.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

struct Product {
  int64_t rows;
  int64_t outputs;
  int64_t inputs;
  bool quick;
};

// Ragged in every dimension.
constexpr auto kProducts = std::to_array<Product>({
    {3, 40, 72, true},
    {1, 150, 1100, false},
    {13, 70, 1100, false},
    {29, 70, 330, false},
    {50, 70, 330, false},
    {133, 150, 330, false},
});

// The packed layout is the device's own, so it shows only through a reader.
void TryEmbedding(Trial& trial, DType dtype) {
  constexpr HeldIds kHeld = {{10, 47}};
  constexpr int64_t kWidth = 38;
  const View table =
      RandomPackedWeights(trial, dtype, kHeld.range.size(), kWidth);
  const View ids = trial.Of<int32_t>({10, 46, 9, 47, 25});
  const View out = trial.Blank({ids.size(0), kWidth});
  trial.Run<Embedding>(ids, table, kHeld, out);
  trial.Keep(out);
}

void TryGemm(Trial& trial, DType dtype, const Product& size, bool same_bits) {
  const View b = RandomPackedWeights(trial, dtype, size.outputs, size.inputs);
  const View a = trial.Random({size.rows, size.inputs});
  const View out = trial.Blank({size.rows, size.outputs});
  trial.Run<Gemm>(a, b, out);
  trial.Keep(out);
  if (!same_bits) return;

  // What a rank that holds only the last panel gets for the last row alone.
  const Range row = {size.rows - 1, size.rows};
  const Range panel = {b.size(0) - 1, b.size(0)};
  const Range outputs = {panel.begin * kPanelWidth, size.outputs};
  const View alone = trial.Blank({1, outputs.size()});
  trial.Run<Gemm>(a.Rows(row), b.Rows(panel), alone);
  trial.RequireSameBits(
      alone, out.Rows(row).Columns(outputs),
      "an output has other bits alone than in a batch and a whole matrix");
}

constexpr auto kTileProducts = std::to_array<Product>({
    {5, 24, 130, true}, {130, 260, 130, false},  // Fills the largest tile.
});

void TryEachTile(Trial& trial, DType dtype, const Product& size) {
  const View b = RandomPackedWeights(trial, dtype, size.outputs, size.inputs);
  const View a = trial.Random({size.rows, size.inputs});
  const View out = trial.Blank({size.rows, size.outputs});
  trial.Run<Gemm>(a, b, out);
  trial.Keep(out);
  for (const int slot : Gemm::ActiveImplementationIndices(trial.device())) {
    if (slot < kFirstTileSlot) continue;
    // Quantized weights have fewer tiles. A product of no rows tells.
    if (absl::IsUnimplemented(
            Gemm::Call({}, {slot}, a.Rows({}), b, out.Rows({})))) {
      continue;
    }
    const View again = trial.Blank({size.rows, size.outputs});
    trial.RunWith<Gemm>({slot}, a, b, again);
    trial.RequireSameBits(
        again, out,
        absl::StrFormat("the tile of slot %d gives other bits", slot));
  }
}

void AddProducts(std::string_view kernel, DeviceType device, DType dtype,
                 bool same_bits, std::vector<KernelCheck>& checks) {
  for (const Product& size : kProducts) {
    checks.push_back(
        {.kernel = kernel,
         .variant = absl::StrFormat("%s, %d x %d x %d", Name(dtype), size.rows,
                                    size.outputs, size.inputs),
         .quick = size.quick,
         .tolerance = ProductTolerance(device, dtype),
         .run = [=](Trial& t) { TryGemm(t, dtype, size, same_bits); }});
  }
}

}  // namespace

std::vector<KernelCheck> MatrixChecks(DeviceType device) {
  std::vector<KernelCheck> checks;
  for (const DType dtype : kCheckedWeightTypes) {
    checks.push_back({"PackWeights, Embedding", std::string(Name(dtype)), true,
                      WeightTolerance(device, dtype),
                      [=](Trial& t) { TryEmbedding(t, dtype); }});
    AddProducts(Gemm::kName, device, dtype, /*same_bits=*/true, checks);
    if (device != DeviceType::kCuda || dtype == DType::kF32) continue;
    for (const Product& size : kTileProducts) {
      checks.push_back({.kernel = Gemm::kName,
                        .variant = absl::StrFormat("%s, each tile, %d rows",
                                                   Name(dtype), size.rows),
                        .quick = size.quick,
                        .tolerance = ProductTolerance(device, dtype),
                        .run = [=](Trial& t) { TryEachTile(t, dtype, size); }});
    }
  }
  return checks;
}

std::vector<KernelCheck> VendorChecks() {
  std::vector<KernelCheck> checks;
  for (const DType dtype : kCheckedWeightTypes) {
    if (IsQuantized(dtype)) continue;
    AddProducts("Gemm by cuBLASLt", DeviceType::kCuda, dtype,
                /*same_bits=*/false, checks);
  }
  return checks;
}

}  // namespace lockstep::ops
