#ifndef LOCKSTEP_MODELS_CACHE_SET_H_
#define LOCKSTEP_MODELS_CACHE_SET_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "ops/device.h"

namespace lockstep {

// A page's or a slot's number means the same in every layer and on every rank.
struct CacheConfig {
  int64_t pages = 0;                    // Of ops::kPageTokens tokens each.
  ops::DType dtype = ops::DType::kF16;  // Of keys and values.
  int64_t state_slots = 0;              // Each holds one sequence's state.
};

struct CacheBytes {
  int64_t per_page = 0;
  int64_t per_slot = 0;
  int64_t fixed = 0;
};

// Owns one kind of memory that layers keep from step to step. A subclass says
// what a layer may declare, and the shapes that this takes.
class CacheAllocator {
 public:
  virtual ~CacheAllocator() = default;

  int64_t Bytes(const CacheConfig& config, ops::DeviceType device) const;
  absl::Status Reset(ops::Device& device, const CacheConfig& config);

 protected:
  // Its size must be linear in the pages and in the slots.
  using Shape =
      std::function<ops::Geometry(const CacheConfig&, ops::DeviceType)>;

  // The tensor lives as long as this allocator, and is usable after Reset().
  // It starts with any contents, and is committed as it is first written.
  const ops::Tensor& Declare(Shape shape);

 private:
  struct Entry {
    Shape shape;
    ops::Tensor tensor;
  };

  std::deque<Entry> entries_;
};

// The allocators of one rank. The scheduler sees only pages and slots.
class CacheSet {
 public:
  // The one allocator of that type, which is made at its first use.
  template <typename Allocator>
  Allocator& Get() {
    for (const auto& allocator : allocators_) {
      if (auto* found = dynamic_cast<Allocator*>(allocator.get())) {
        return *found;
      }
    }
    return static_cast<Allocator&>(
        *allocators_.emplace_back(std::make_unique<Allocator>()));
  }

  CacheBytes Bytes(ops::DType dtype, ops::DeviceType device) const;

  // Drops the contents.
  absl::Status Reset(ops::Device& device, const CacheConfig& config);

 private:
  std::vector<std::unique_ptr<CacheAllocator>> allocators_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CACHE_SET_H_
