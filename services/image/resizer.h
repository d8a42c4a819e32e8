#ifndef LOCKSTEP_SERVICES_IMAGE_RESIZER_H_
#define LOCKSTEP_SERVICES_IMAGE_RESIZER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/image.h"
#include "services/image/header.h"

namespace lockstep::image {

inline constexpr size_t kChannels = 3;  // Red, green and blue.

// Turns an image upright and stretches it, as its stored rows arrive. It holds
// only the rows that the filter spans.
//
// The values are those of Pillow's resize(): one pass for each axis, with
// weights of 22 fractional bits, and rounded to 8 bits in between.
class Resizer {
 public:
  Resizer(const Header& source, const ImageFormat& format);

  // Takes each stored row once, from the first, as kChannels bytes a pixel. Any
  // bytes after those are ignored.
  void AddRow(std::span<const uint8_t> row);

  // After the last row.
  std::vector<uint8_t> TakePixels() && { return std::move(pixels_); }

 private:
  // The stored columns or rows that make one of the result.
  struct Taps {
    size_t first = 0;
    std::vector<int32_t> weights;
    size_t offset = 0;  // What its place adds to an index into `pixels_`.
  };

  // In the stored order. `stride` is the bytes from one result to the next.
  static std::vector<Taps> PlanAxis(int64_t from, int to, bool reversed,
                                    size_t stride, ImageFormat::Filter filter);
  void BlendColumns(std::span<const uint8_t> row, std::span<uint8_t> out) const;
  void EmitRow(const Taps& taps);
  std::span<uint8_t> KeptRow(size_t index);

  std::vector<Taps> columns_;
  std::vector<Taps> rows_;
  bool columns_first_ = true;
  size_t rows_added_ = 0;
  size_t rows_emitted_ = 0;

  std::vector<std::vector<uint8_t>> kept_rows_;  // A ring of the latest.
  std::vector<int32_t> sums_;
  std::vector<uint8_t> blended_;   // A row after the pass over the rows.
  std::vector<uint8_t> finished_;  // And after both.
  std::vector<uint8_t> pixels_;
};

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_RESIZER_H_
