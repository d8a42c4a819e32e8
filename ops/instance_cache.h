#ifndef LOCKSTEP_OPS_INSTANCE_CACHE_H_
#define LOCKSTEP_OPS_INSTANCE_CACHE_H_

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#include "core/logging.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// The slot, geometries and scalars of a call: all of it but the addresses.
class InstanceKey {
 public:
  // Takes a view, a scalar, or a struct whose Fields() lists its members.
  template <typename T>
  void Add(const T& value) {
    if constexpr (requires { value.geometry(); }) {
      AddGeometry(value.geometry());
    } else if constexpr (requires { value.Fields(); }) {
      std::apply([this](const auto&... field) { (this->Add(field), ...); },
                 value.Fields());
    } else if constexpr (std::is_same_v<T, float>) {
      AddWord(std::bit_cast<int32_t>(value));
    } else {
      AddWord(static_cast<int64_t>(value));
    }
  }

  std::span<const int64_t> words() const { return {words_.data(), size_}; }
  uint64_t hash() const { return hash_; }

 private:
  void AddGeometry(const Geometry& geometry) {
    AddWord(geometry.rank | static_cast<int>(geometry.dtype) << 8 |
            static_cast<int>(geometry.device) << 16);
    for (int dim = 0; dim < geometry.rank; ++dim) {
      AddWord(geometry.shape[dim]);
      AddWord(geometry.strides[dim]);
    }
  }

  void AddWord(int64_t word) {
    CHECK(size_ < words_.size());
    words_[size_++] = word;
    hash_ = hash_ * 0x100000001B3 + word;
  }

  std::array<int64_t, 128> words_;
  size_t size_ = 0;
  uint64_t hash_ = 0;
};

// What an InstanceCache holds.
class Instance {
 public:
  virtual ~Instance() = default;
};

// The most recently used instances of one operator on one thread. A hit
// allocates nothing.
class InstanceCache {
 public:
  // A model's step needs a handful for each operator.
  static constexpr size_t kCapacity = 32;

  // Null if absent.
  Instance* Find(const InstanceKey& key);
  // Evicts the least recently used instance if the cache is full.
  Instance* Insert(const InstanceKey& key, std::unique_ptr<Instance> instance);
  // Empties the cache unless its last call had the same `generation`.
  void ClearIfOlderThan(uint64_t generation);

 private:
  struct Entry {
    uint64_t hash = 0;
    uint64_t last_use = 0;
    std::vector<int64_t> words;
    std::unique_ptr<Instance> instance;
  };

  std::vector<Entry> entries_;
  uint64_t uses_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_INSTANCE_CACHE_H_
