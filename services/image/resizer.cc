#include "services/image/resizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep::image {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalfUnit = 1 << (kWeightBits - 1);

uint8_t ToByte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

double Triangle(double distance) { return std::max(0.0, 1 - distance); }

// Keys' kernel, with a = -1/2.
double Cubic(double distance) {
  const double x = distance;
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? (((((x - 5) * x) + 8) * x) - 4) * -0.5 : 0;
}

std::vector<int32_t> NormalizeWeights(const std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<int32_t> fixed;
  fixed.reserve(weights.size());
  for (const double weight : weights) {
    fixed.push_back(static_cast<int32_t>(
        std::lround(std::ldexp(weight / total, kWeightBits))));
  }
  return fixed;
}

}  // namespace

Resizer::Resizer(const Header& source, const ImageFormat& format)
    : pixels_(kChannels * format.width * format.height) {
  const auto [reverse_columns, reverse_rows, transpose] = source.orientation;
  const size_t row_bytes = kChannels * format.width;
  columns_ = PlanAxis(source.width, transpose ? format.height : format.width,
                      reverse_columns, transpose ? row_bytes : kChannels,
                      format.filter);
  rows_ =
      PlanAxis(source.height, transpose ? format.width : format.height,
               reverse_rows, transpose ? kChannels : row_bytes, format.filter);

  // The order shows in the rounding. Pillow changes the upright width first,
  // unless the height loses over twice as much.
  const int64_t width_loss =
      (transpose ? source.height : source.width) - format.width;
  const int64_t height_loss =
      (transpose ? source.width : source.height) - format.height;
  const bool height_first = height_loss > std::max<int64_t>(0, 2 * width_loss);
  columns_first_ = height_first == transpose;

  size_t span = 0;
  for (const Taps& taps : rows_) span = std::max(span, taps.weights.size());
  finished_.resize(kChannels * columns_.size());
  blended_.resize(columns_first_ ? finished_.size() : kChannels * source.width);
  sums_.resize(blended_.size());
  kept_rows_.assign(span, blended_);
}

void Resizer::AddRow(std::span<const uint8_t> row) {
  const std::span<uint8_t> kept = KeptRow(rows_added_++);
  if (columns_first_) {
    BlendColumns(row, kept);
  } else {
    std::copy_n(row.begin(), kept.size(), kept.begin());
  }
  for (; rows_emitted_ < rows_.size(); ++rows_emitted_) {
    const Taps& taps = rows_[rows_emitted_];
    if (taps.first + taps.weights.size() > rows_added_) break;
    EmitRow(taps);
  }
}

std::vector<Resizer::Taps> Resizer::PlanAxis(int64_t from, int to,
                                             bool reversed, size_t stride,
                                             ImageFormat::Filter filter) {
  const bool cubic = filter == ImageFormat::Filter::kBicubic;
  const double scale = static_cast<double>(from) / to;
  // In shrinking, the filter widens, so that every pixel counts.
  const double stretch = std::max(scale, 1.0);
  const double reach = cubic ? 2 * stretch : stretch;
  const double step = 1 / stretch;
  std::vector<Taps> axis(to);
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int64_t begin = std::max<int64_t>(
        0, static_cast<int64_t>(std::floor(centre - reach + 0.5)));
    const int64_t end =
        std::min(from, static_cast<int64_t>(std::floor(centre + reach + 0.5)));
    std::vector<double> weights;
    for (int64_t at = begin; at < end; ++at) {
      const double distance =
          std::abs((static_cast<double>(at) - centre + 0.5) * step);
      weights.push_back(cubic ? Cubic(distance) : Triangle(distance));
    }
    Taps& taps = axis[reversed ? to - 1 - i : i];
    taps = {.first = static_cast<size_t>(reversed ? from - end : begin),
            .weights = NormalizeWeights(weights),
            .offset = i * stride};
    if (reversed) std::ranges::reverse(taps.weights);
  }
  return axis;
}

void Resizer::BlendColumns(std::span<const uint8_t> row,
                           std::span<uint8_t> out) const {
  uint8_t* next = out.data();
  for (const Taps& taps : columns_) {
    const uint8_t* pixel = &row[kChannels * taps.first];
    int32_t red = kHalfUnit;
    int32_t green = kHalfUnit;
    int32_t blue = kHalfUnit;
    for (const int32_t weight : taps.weights) {
      red += weight * *pixel++;
      green += weight * *pixel++;
      blue += weight * *pixel++;
    }
    *next++ = ToByte(red);
    *next++ = ToByte(green);
    *next++ = ToByte(blue);
  }
}

void Resizer::EmitRow(const Taps& taps) {
  std::ranges::fill(sums_, kHalfUnit);
  for (size_t i = 0; i < taps.weights.size(); ++i) {
    const int32_t weight = taps.weights[i];
    const uint8_t* value = KeptRow(taps.first + i).data();
    for (int32_t& sum : sums_) sum += weight * *value++;
  }
  std::ranges::transform(sums_, blended_.begin(), ToByte);
  if (!columns_first_) BlendColumns(blended_, finished_);
  const std::vector<uint8_t>& row = columns_first_ ? blended_ : finished_;
  for (size_t i = 0; i < columns_.size(); ++i) {
    std::copy_n(&row[kChannels * i], kChannels,
                &pixels_[taps.offset + columns_[i].offset]);
  }
}

std::span<uint8_t> Resizer::KeptRow(size_t index) {
  return kept_rows_[index % kept_rows_.size()];
}

}  // namespace lockstep::image
