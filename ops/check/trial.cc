#include "ops/check/trial.h"

#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "ops/check/varied_values.h"

namespace lockstep::ops {

View Trial::Random(std::initializer_list<int64_t> shape, DType dtype,
                   float scale) {
  const Geometry geometry(dtype, shape);
  return Upload(geometry, VariedValues(geometry, tensors_.size(), scale));
}

View Trial::Blank(const Geometry& geometry) {
  return Upload(geometry, std::vector(geometry.bytes(), std::byte{0xFF}));
}

View Trial::Uninitialized(Geometry geometry) {
  geometry.device = device();
  if (!status_.ok()) return {nullptr, geometry};
  auto tensor = Tensor::Allocate(device_, geometry, MemoryUse::kSparse);
  status_ = tensor.status();
  if (!status_.ok()) return {nullptr, geometry};
  return tensors_.emplace_back(*std::move(tensor)).view();
}

void Trial::Keep(const ConstView& view) {
  for (const int32_t word : Read(view)) {
    results_.push_back(view.dtype() == DType::kI32
                           ? static_cast<float>(word)
                           : std::bit_cast<float>(word));
  }
}

bool Trial::SameBits(const ConstView& a, const ConstView& b) {
  return Read(a) == Read(b) && status_.ok();
}

void Trial::RequireSameBits(const ConstView& a, const ConstView& b,
                            std::string_view otherwise) {
  if (!SameBits(a, b)) {
    status_.Update(absl::InternalError(std::string(otherwise)));
  }
}

View Trial::Upload(const Geometry& geometry, std::span<const std::byte> bytes) {
  const View view = Uninitialized(geometry);
  if (!status_.ok()) return view;
  status_ = stream_.CopyToDevice(bytes, view);
  status_.Update(stream_.Synchronize());
  return view;
}

std::vector<int32_t> Trial::Read(const ConstView& view) {
  if (!status_.ok()) return {};
  CHECK(SizeOf(view.dtype()) == sizeof(int32_t) &&
        view.geometry().IsDenseFrom(1));
  const int64_t rows = view.size(0);
  const int64_t width = view.geometry().elements() / rows;
  // A stream copies only dense memory, so the gaps come along.
  std::vector<int32_t> words((rows - 1) * view.stride(0) + width);
  status_ = stream_.CopyToHost(
      ConstView(view.bytes(), {view.dtype(), {std::ssize(words)}, device()}),
      std::as_writable_bytes(std::span(words)));
  status_.Update(stream_.Synchronize());
  for (int64_t row = 1; row < rows; ++row) {
    std::memmove(&words[row * width], &words[row * view.stride(0)],
                 width * sizeof(int32_t));
  }
  words.resize(rows * width);
  return words;
}

}  // namespace lockstep::ops
