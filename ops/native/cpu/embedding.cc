#include "ops/base/embedding.h"

#include <algorithm>
#include <span>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/quantized_blocks.h"

namespace lockstep::ops {
namespace {

void LookUp(const ConstView& table, const HeldIds& held, int32_t id,
            std::span<float> out) {
  if (!held.range.contains(id)) {
    std::ranges::fill(out, 0.0F);
    return;
  }
  for (int64_t i = 0; i < std::ssize(out); i += kGroupInputs) {
    cpu::CopyLine(
        cpu::WeightsAt(table, id - held.range.begin, i / kGroupInputs).data(),
        std::ssize(out) - i, &out[i]);
  }
}

std::span<float> RowOfEmbeddings(const View& out, int64_t row) {
  return {out.data<float>(row), static_cast<size_t>(out.size(1))};
}

}  // namespace

template <>
class Operator<Embedding, DeviceType::kCpu, kReferenceSlot> final
    : public Embedding {
  absl::Status Run(const Handle& /*handle*/, const ConstView& ids,
                   const ConstView& table, const HeldIds& held,
                   const View& out) override {
    for (int64_t row = 0; row < ids.size(0); ++row) {
      LookUp(table, held, *ids.data<int32_t>(row), RowOfEmbeddings(out, row));
    }
    return absl::OkStatus();
  }
};

// Each value has a cache line to itself, so only more cores speed this up.
template <>
class Operator<Embedding, DeviceType::kCpu, kTunedSlot> final
    : public Embedding {
  absl::Status Run(const Handle& handle, const ConstView& ids,
                   const ConstView& table, const HeldIds& held,
                   const View& out) override {
    cpu::ForEachRow(handle, ids.size(0), table.stride(0), [&](int64_t row) {
      LookUp(table, held, *ids.data<int32_t>(row), RowOfEmbeddings(out, row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Embedding, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Embedding, kCpu, kTunedSlot);

}  // namespace lockstep::ops
