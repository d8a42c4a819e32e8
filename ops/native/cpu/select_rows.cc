#include "ops/base/select_rows.h"

#include <algorithm>

#include "ops/native/cpu/runtime.h"

namespace lockstep::ops {

template <>
class Operator<SelectRows, DeviceType::kCpu, kReferenceSlot> final
    : public SelectRows {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const ConstView& rows, const View& out) override {
    for (int64_t row = 0; row < out.size(0); ++row) {
      for (int64_t i = 0; i < out.size(1); ++i) {
        *out.data<float>(row, i) = *x.data<float>(*rows.data<int32_t>(row), i);
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<SelectRows, DeviceType::kCpu, kTunedSlot> final
    : public SelectRows {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& rows, const View& out) override {
    cpu::ForEachRow(handle, out.size(0), out.size(1), [&](int64_t row) {
      std::copy_n(x.data<float>(*rows.data<int32_t>(row)), out.size(1),
                  out.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(SelectRows, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(SelectRows, kCpu, kTunedSlot);

}  // namespace lockstep::ops
