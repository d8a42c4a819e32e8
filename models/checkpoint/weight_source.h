#ifndef LOCKSTEP_MODELS_CHECKPOINT_WEIGHT_SOURCE_H_
#define LOCKSTEP_MODELS_CHECKPOINT_WEIGHT_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/dtype.h"

namespace lockstep {

// One stored tensor. Thread-safe, and valid as long as its source.
class StoredTensor {
 public:
  virtual ~StoredTensor() = default;

  virtual ops::DType dtype() const = 0;
  // Fills `out` with the row-major elements from `first_element` on.
  virtual absl::Status Read(int64_t first_element,
                            std::span<std::byte> out) const = 0;
};

// Where a model's weights come from. Thread-compatible.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Fails, naming the tensor, if it is absent, has another shape, or does not
  // hold floats.
  virtual absl::StatusOr<std::unique_ptr<StoredTensor>> Open(
      const std::string& name, const std::vector<int64_t>& shape) const = 0;

  // Whether Open() would find the tensor.
  virtual bool Has(const std::string& name) const = 0;

  // The stored weights that Open() was never asked for.
  virtual std::vector<std::string> UnusedTensors() const { return {}; }

  // Bytes that tell these weights from others, and that are cheap to collect.
  virtual absl::StatusOr<std::string> Identity() const = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_WEIGHT_SOURCE_H_
