#include "models/checkpoint/random_weights.h"

#include <array>
#include <cmath>
#include <cstring>

namespace lockstep {
namespace {

// The finalizer of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// Each element is one of 256 evenly spaced levels, so one hash yields eight
// elements and none needs rounding.
template <typename T>
class RandomTensor final : public StoredTensor {
 public:
  RandomTensor(const std::string& name, float mean, float half_width) {
    for (const char c : name) seed_ = Mix(seed_ + c);
    for (size_t i = 0; i < levels_.size(); ++i) {
      const float unit = (static_cast<float>(i) - 127.5F) / 128;
      levels_[i] = ops::FromFloat<T>(mean + unit * half_width);
    }
  }

  ops::DType dtype() const override { return ops::DTypeOf<T>(); }

  absl::Status Read(int64_t first_element,
                    std::span<std::byte> out) const override {
    uint64_t index = first_element;
    for (std::byte *to = out.data(), *end = to + out.size(); to != end;) {
      uint64_t bits = Mix(seed_ + index / 8) >> (index % 8 * 8);
      do {
        std::memcpy(to, &levels_[bits & 0xFF], sizeof(T));
        to += sizeof(T);
        bits >>= 8;
      } while (++index % 8 != 0 && to != end);
    }
    return absl::OkStatus();
  }

 private:
  uint64_t seed_ = 0;
  std::array<T, 256> levels_;
};

class RandomWeights final : public WeightSource {
 public:
  explicit RandomWeights(ops::DType dtype) : dtype_(dtype) {}

  // The scales keep activations near 1, as in a trained model.
  absl::StatusOr<std::unique_ptr<StoredTensor>> Open(
      const std::string& name,
      const std::vector<int64_t>& shape) const override {
    const bool is_matrix = shape.size() > 1;
    const float mean = is_matrix || name.ends_with(".bias") ? 0 : 1;
    const float half_width =
        is_matrix ? std::sqrt(3 / static_cast<float>(shape.back())) : 0.1F;
    return ops::VisitFloatType(
        dtype_, [&]<typename T>(T) -> std::unique_ptr<StoredTensor> {
          return std::make_unique<RandomTensor<T>>(name, mean, half_width);
        });
  }

  bool Has(const std::string& /*name*/) const override { return true; }

  absl::StatusOr<std::string> Identity() const override {
    return "random " + std::string(Name(dtype_));
  }

 private:
  const ops::DType dtype_;
};

}  // namespace

std::unique_ptr<WeightSource> NewRandomWeights(ops::DType dtype) {
  return std::make_unique<RandomWeights>(dtype);
}

}  // namespace lockstep
