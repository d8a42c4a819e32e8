#include "ops/base/embedding.h"

#include <algorithm>

#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/panels.h"

namespace lockstep::ops {
namespace {

void LookUp(const ConstView& table, const HeldIds& held, int32_t id,
            float* out) {
  if (!held.range.contains(id)) {
    std::fill_n(out, table.size(1), 0.0F);
    return;
  }
  VisitFloatType(table.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0; i < table.size(1); ++i) {
      out[i] = ToFloat(*cpu::PackedWeight<T>(table, id - held.range.begin, i));
    }
  });
}

}  // namespace

template <>
class Operator<Embedding, DeviceType::kCpu, kReferenceSlot> final
    : public Embedding {
  absl::Status Run(const Handle& /*handle*/, const ConstView& ids,
                   const ConstView& table, const HeldIds& held,
                   const View& out) override {
    for (int64_t row = 0; row < ids.size(0); ++row) {
      LookUp(table, held, *ids.data<int32_t>(row), out.data<float>(row));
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
      LookUp(table, held, *ids.data<int32_t>(row), out.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Embedding, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Embedding, kCpu, kTunedSlot);

}  // namespace lockstep::ops
