#ifndef LOCKSTEP_TESTS_OPS_HOST_TENSOR_H_
#define LOCKSTEP_TESTS_OPS_HOST_TENSOR_H_

#include <cmath>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "ops/device.h"
#include "ops/operator.h"

namespace lockstep::ops {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline constexpr Config kReference = {kReferenceSlot};

// A tensor on the heap, where ASan sees an overrun. Its bytes start as 0xFF,
// which is NaN in every float type, so a value that is never written shows.
class HostTensor {
 public:
  explicit HostTensor(const Geometry& geometry)
      : geometry_(geometry), bytes_(geometry.bytes(), std::byte{0xFF}) {}
  HostTensor(std::initializer_list<int64_t> shape)
      : HostTensor(Geometry(DType::kF32, shape)) {}

  template <typename T>
  static HostTensor Of(const std::vector<T>& values,
                       std::initializer_list<int64_t> shape = {}) {
    HostTensor tensor(shape.size() > 0
                          ? Geometry(DTypeOf<T>(), shape)
                          : Geometry(DTypeOf<T>(), {std::ssize(values)}));
    std::ranges::copy(values, tensor.view().data<T>());
    return tensor;
  }

  // Normally distributed.
  static HostTensor Random(std::initializer_list<int64_t> shape, unsigned seed,
                           DType dtype = DType::kF32, float deviation = 1) {
    HostTensor tensor(Geometry(dtype, shape));
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, deviation);
    VisitFloatType(dtype, [&]<typename T>(T) {
      std::generate_n(tensor.view().data<T>(), tensor.geometry_.elements(),
                      [&] { return FromFloat<T>(normal(random)); });
    });
    return tensor;
  }

  View view() { return {bytes_.data(), geometry_}; }
  const Geometry& geometry() const { return geometry_; }
  const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  Geometry geometry_;
  std::vector<std::byte> bytes_;
};

// The values of an f32 view of rank 2 or 3, row by row.
inline std::vector<float> Values(const ConstView& view) {
  std::vector<float> values;
  for (int64_t row = 0; row < view.size(0); ++row) {
    const float* const first = view.data<float>(row);
    values.insert(values.end(), first,
                  first + view.geometry().elements() / view.size(0));
  }
  return values;
}

// Within `tolerance`, relative to the larger of 1 and the value. NaN fails.
inline ::testing::AssertionResult Near(const ConstView& actual,
                                       const ConstView& expected,
                                       float tolerance) {
  const std::vector<float> a = Values(actual);
  const std::vector<float> e = Values(expected);
  if (a.size() != e.size()) return ::testing::AssertionFailure() << "sizes";
  for (size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - e[i]) <= tolerance * std::max(1.F, std::abs(e[i])))) {
      return ::testing::AssertionFailure()
             << "value " << i << " is " << a[i] << ", not " << e[i];
    }
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult SameBits(const ConstView& actual,
                                           const ConstView& expected) {
  return Near(actual, expected, 0);
}

// A CPU stream with a number of threads.
class Threads {
 public:
  explicit Threads(int count)
      : stream_(FindDevice("cpu").value()->NewStream(count).value()) {}

  Handle handle() const { return {.stream = stream_.get()}; }

 private:
  std::unique_ptr<Stream> stream_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_TESTS_OPS_HOST_TENSOR_H_
