#ifndef LOCKSTEP_OPS_TENSOR_VIEW_H_
#define LOCKSTEP_OPS_TENSOR_VIEW_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/logging.h"
#include "ops/dtype.h"
#include "ops/partition.h"

namespace lockstep::ops {

enum class DeviceType : uint8_t { kCpu, kCuda };

std::string_view Name(DeviceType type);

// All that describes a tensor but its address. Strides count elements.
struct Geometry {
  static constexpr int kMaxRank = 5;

  Geometry() = default;
  // Row-major, without gaps.
  Geometry(DType dtype, std::span<const int64_t> shape,
           DeviceType device = DeviceType::kCpu);
  Geometry(DType dtype, std::initializer_list<int64_t> shape,
           DeviceType device = DeviceType::kCpu)
      : Geometry(dtype, std::span(shape.begin(), shape.size()), device) {}

  int64_t elements() const;
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // Whether the dimensions from `first` on are row-major without gaps.
  bool IsDenseFrom(int first) const;
  std::string ToString() const;  // Such as "f32[3, 64]".
  bool operator==(const Geometry&) const = default;

  std::array<int64_t, kMaxRank> shape = {};
  std::array<int64_t, kMaxRank> strides = {};
  int rank = 0;
  DType dtype = DType::kF32;
  DeviceType device = DeviceType::kCpu;
};

// Points at a tensor that something else owns. The memory may belong to a
// device, so only that device's operators and streams may read it.
template <typename Byte>
class BasicView {
  template <typename T>
  using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;

 public:
  BasicView() = default;
  BasicView(Element<void>* data, const Geometry& geometry)
      : data_(static_cast<Byte*>(data)), geometry_(geometry) {}
  // A View converts to a ConstView, as pointers do.
  template <typename Other>
    requires std::is_convertible_v<Other*, Byte*>
  BasicView(const BasicView<Other>& other)  // NOLINT(*-explicit-*)
      : data_(other.bytes()), geometry_(other.geometry()) {}

  const Geometry& geometry() const { return geometry_; }
  DType dtype() const { return geometry_.dtype; }
  DeviceType device() const { return geometry_.device; }
  int rank() const { return geometry_.rank; }
  int64_t size(int dim) const { return geometry_.shape[dim]; }
  int64_t stride(int dim) const { return geometry_.strides[dim]; }
  // False for a default-constructed view, which stands for "not given".
  bool present() const { return rank() != 0; }

  Byte* bytes() const { return data_; }

  // The address of the element at the leading `indices`; the rest are 0.
  template <typename T, typename... Index>
  Element<T>* data(Index... indices) const {
    [[maybe_unused]] int dim = 0;
    int64_t offset = 0;
    ((offset += indices * stride(dim++)), ...);
    return reinterpret_cast<Element<T>*>(data_) + offset;
  }

  BasicView Slice(int dim, Range range) const {
    CHECK(dim < rank() && range.begin >= 0 && range.begin <= range.end &&
          range.end <= size(dim));
    BasicView slice = *this;
    slice.data_ += range.begin * stride(dim) * SizeOf(dtype());
    slice.geometry_.shape[dim] = range.size();
    return slice;
  }
  BasicView Rows(Range range) const { return Slice(0, range); }
  BasicView Columns(Range range) const { return Slice(1, range); }

  // Views [rows, heads * head_dim] as [rows, heads, head_dim].
  BasicView SplitHeads(int64_t head_dim) const {
    CHECK(rank() == 2 && size(1) % head_dim == 0);
    BasicView heads = *this;
    heads.geometry_.rank = 3;
    heads.geometry_.shape = {size(0), size(1) / head_dim, head_dim};
    heads.geometry_.strides = {stride(0), head_dim * stride(1), stride(1)};
    return heads;
  }

 private:
  Byte* data_ = nullptr;
  Geometry geometry_;
};

using View = BasicView<std::byte>;
using ConstView = BasicView<const std::byte>;

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_TENSOR_VIEW_H_
