#ifndef LOCKSTEP_OPS_CHECK_TRIAL_H_
#define LOCKSTEP_OPS_CHECK_TRIAL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ops/device.h"
#include "ops/handle.h"

namespace lockstep::ops {

// One run of some operators on one device. It owns their tensors and keeps the
// first error, after which its methods do nothing. Two trials that make the
// same calls get the same inputs.
class Trial {
 public:
  // Operators that lack the slot of `config` run their default one.
  Trial(Device& device, Stream& stream, const Config& config)
      : device_(device), stream_(stream), config_(config), workspace_(device) {}

  DeviceType device() const { return device_.type(); }

  // As VariedValues() makes them.
  View Random(std::initializer_list<int64_t> shape, DType dtype = DType::kF32,
              float scale = 1);
  // All bits set, which is NaN or -1.
  View Blank(const Geometry& geometry);
  View Blank(std::initializer_list<int64_t> shape) {
    return Blank({DType::kF32, shape});
  }
  View Uninitialized(Geometry geometry);
  // A vector, or a matrix if it has `columns`.
  template <typename T>
  View Of(const std::vector<T>& values, int64_t columns = 0) {
    const int64_t size = std::ssize(values);
    return Upload(columns == 0
                      ? Geometry(DTypeOf<T>(), {size})
                      : Geometry(DTypeOf<T>(), {size / columns, columns}),
                  std::as_bytes(std::span(values)));
  }

  template <typename Op, typename... Arguments>
  void Run(const Arguments&... arguments) {
    const bool has_slot =
        std::ranges::count(Op::ActiveImplementationIndices(device()),
                           config_.implementation_index.value_or(-1)) > 0;
    RunWith<Op>(has_slot ? config_ : Config(), arguments...);
  }
  template <typename Op, typename... Arguments>
  void RunWith(const Config& config, const Arguments&... arguments) {
    if (!status_.ok()) return;
    status_ = Op::Call({&stream_, &workspace_}, config, arguments...);
  }

  // These read what views of f32 or i32 hold now. Only rows may have gaps.

  // Adds to the results.
  void Keep(const ConstView& view);
  bool SameBits(const ConstView& a, const ConstView& b);
  // Fails with `otherwise` unless SameBits().
  void RequireSameBits(const ConstView& a, const ConstView& b,
                       std::string_view otherwise);

  const absl::Status& status() const { return status_; }
  const std::vector<float>& results() const { return results_; }

 private:
  View Upload(const Geometry& geometry, std::span<const std::byte> bytes);
  std::vector<int32_t> Read(const ConstView& view);

  Device& device_;
  Stream& stream_;
  const Config config_;
  Workspace workspace_;
  std::vector<Tensor> tensors_;
  std::vector<float> results_;
  absl::Status status_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_TRIAL_H_
