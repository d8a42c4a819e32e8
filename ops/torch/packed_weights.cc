#include "ops/base/embedding.h"
#include "ops/base/gemm.h"
#include "ops/native/cpu/simd/panels.h"
#include "ops/torch/aten.h"

namespace lockstep::ops {
namespace {

// Puts the last dimension, a line of a panel of `dtype`, in the outputs' order.
at::Tensor InOutputOrder(const at::Tensor& lines, DType dtype) {
  if (dtype != DType::kBf16) return lines;
  return lines.unflatten(-1, {cpu::kHalfPanel, 2})
      .transpose(-1, -2)
      .flatten(-2);
}

}  // namespace

// A product for each panel, so that f32 weights are read where they lie. Others
// are widened in each call, since ATen would round the sums to their type.
template <>
class Operator<Gemm, DeviceType::kCpu, kAtenSlot> final : public Gemm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& a,
                   const ConstView& b, const View& out) override {
    RETURN_IF_ERROR(aten::RequireFloats(kName, b));
    return aten::Run(kName, [&] {
      const at::Tensor by_panel =
          at::bmm(aten::Wrap(a).expand({b.size(0), -1, -1}),
                  aten::Wrap(b).to(at::kFloat));
      const at::Tensor by_row =
          InOutputOrder(by_panel, b.dtype()).transpose(0, 1).flatten(1);
      aten::Wrap(out).copy_(by_row.narrow(1, 0, out.size(1)));
    });
  }
};

template <>
class Operator<Embedding, DeviceType::kCpu, kAtenSlot> final
    : public Embedding {
  absl::Status Run(const Handle& /*handle*/, const ConstView& ids,
                   const ConstView& table, const HeldIds& held,
                   const View& out) override {
    RETURN_IF_ERROR(aten::RequireFloats(kName, table));
    return aten::Run(kName, [&] {
      const at::Tensor own = aten::Wrap(ids).to(at::kLong) - held.range.begin;
      const at::Tensor rows =
          at::nonzero(own.ge(0) & own.lt(held.range.size())).flatten();
      const at::Tensor found = own.index_select(0, rows);
      const at::Tensor places =
          InOutputOrder(at::arange(kPanelWidth), table.dtype())
              .index_select(0, found % kPanelWidth);
      const at::Tensor starts =
          found.div(kPanelWidth, "floor") * table.stride(0) + places;
      // An id's weights stand a line apart.
      const at::Tensor values = aten::Wrap(table).take(
          starts.unsqueeze(1) + at::arange(out.size(1)) * kPanelWidth);
      aten::Wrap(out).zero_().index_copy_(0, rows, values.to(at::kFloat));
    });
  }
};

LOCKSTEP_REGISTER_OPERATOR(Gemm, kCpu, kAtenSlot);
LOCKSTEP_REGISTER_OPERATOR(Embedding, kCpu, kAtenSlot);

}  // namespace lockstep::ops
