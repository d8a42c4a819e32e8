#include "tests/simulator/cublas_lt/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "tests/simulator/stream_work.h"

namespace lockstep::simulator::cublas_lt {
namespace {

// The simulated mma sums this many products before it adds to its accumulator.
constexpr int64_t kGroup = 8;

int64_t BytesOf(const Layout& layout) {
  if (layout.rows == 0 || layout.columns == 0) return 0;
  return ((layout.columns - 1) * layout.stride + layout.rows) *
         layout.element_bytes();
}

std::byte* DataOf(const Matrix& matrix) {
  return HostAddressOf(matrix.device_address, BytesOf(matrix.layout));
}

bool IsInMemory(const char* name, const Matrix& matrix) {
  if (BytesOf(matrix.layout) == 0 || DataOf(matrix) != nullptr) return true;
  Fault(std::string("cublasLtMatmul: ") + name +
        " does not lie within one allocation");
  return false;
}

float FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float magnitude = fraction == 0 ? INFINITY : NAN;
  if (exponent < 31) {
    magnitude = std::ldexp(fraction + (exponent > 0 ? 1024.0F : 0.0F),
                           std::max(exponent, 1) - 25);
  }
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

float Load(cudaDataType type, const std::byte* from) {
  if (type == CUDA_R_32F) {
    float value = 0;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
  uint16_t bits = 0;
  std::memcpy(&bits, from, sizeof(bits));
  return type == CUDA_R_16F ? FromHalf(bits)
                            : std::bit_cast<float>(uint32_t{bits} << 16);
}

// As f32, or as bf16 rounded to nearest even.
void Store(float value, cudaDataType type, std::byte* to) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (type == CUDA_R_32F) {
    std::memcpy(to, &bits, sizeof(bits));
    return;
  }
  const auto rounded = static_cast<uint16_t>(
      std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  std::memcpy(to, &rounded, sizeof(rounded));
}

// The values as they are stored, without gaps: by columns, or else by rows.
std::vector<float> Read(const Matrix& matrix, bool by_columns) {
  const Layout& layout = matrix.layout;
  const std::byte* const data = DataOf(matrix);
  std::vector<float> values(layout.rows * layout.columns);
  for (int64_t j = 0; j < layout.columns; ++j) {
    for (int64_t i = 0; i < layout.rows; ++i) {
      values[by_columns ? j * layout.rows + i : i * layout.columns + j] = Load(
          layout.type, data + (j * layout.stride + i) * layout.element_bytes());
    }
  }
  return values;
}

float AddTruncating(float a, float b) {
  constexpr uint64_t kBitsOfFloat = ~uint64_t{0} << 29;
  const auto sum = std::bit_cast<uint64_t>(double{a} + double{b});
  return static_cast<float>(std::bit_cast<double>(sum & kBitsOfFloat));
}

float Dot(cudaDataType type, const float* a, const float* b, int64_t count) {
  float sum = 0;
  if (type == CUDA_R_32F) {
    for (int64_t k = 0; k < count; ++k) sum = std::fma(a[k], b[k], sum);
    return sum;
  }
  for (int64_t first = 0; first < count; first += kGroup) {
    float group = 0;
    for (int64_t k = first; k < std::min(first + kGroup, count); ++k) {
      group += a[k] * b[k];
    }
    sum = AddTruncating(sum, group);
  }
  return sum;
}

}  // namespace

void Compute(const Product& product) {
  const bool reads_c = product.beta != 0;
  if (!IsInMemory("A", product.a) || !IsInMemory("B", product.b) ||
      (reads_c && !IsInMemory("C", product.c)) || !IsInMemory("D", product.d) ||
      !IsInMemory("the workspace", product.workspace)) {
    return;
  }
  if (const int64_t bytes = BytesOf(product.workspace.layout); bytes > 0) {
    std::memset(DataOf(product.workspace), 0xFF, bytes);
  }
  // Both run along the sum.
  const std::vector<float> a = Read(product.a, product.a.transposed);
  const std::vector<float> b = Read(product.b, !product.b.transposed);
  const std::vector<float> c =
      reads_c ? Read(product.c, true) : std::vector<float>();

  const Layout& out = product.d.layout;
  std::byte* const d = DataOf(product.d);
  const cudaDataType type = product.a.layout.type;
  const int64_t depth = std::ssize(a) / out.rows;
  const int64_t first = product.drops_first_term ? 1 : 0;
  for (int64_t j = 0; j < out.columns; ++j) {
    const int64_t cut =
        j < product.first_split_column ? depth : (depth + 1) / 2;
    for (int64_t i = 0; i < out.rows; ++i) {
      const float* const row = a.data() + i * depth;
      const float* const column = b.data() + j * depth;
      float value =
          product.alpha * (Dot(type, row + first, column + first, cut - first) +
                           Dot(type, row + cut, column + cut, depth - cut));
      if (reads_c) value += product.beta * c[j * out.rows + i];
      Store(value, out.type, d + (j * out.stride + i) * out.element_bytes());
    }
  }
}

}  // namespace lockstep::simulator::cublas_lt
