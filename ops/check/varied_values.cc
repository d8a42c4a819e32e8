#include "ops/check/varied_values.h"

#include <array>
#include <cmath>
#include <cstring>

#include "ops/philox.h"

namespace lockstep::ops {

std::vector<std::byte> VariedValues(const Geometry& geometry, uint64_t seed,
                                    float scale) {
  std::vector<std::byte> bytes(geometry.bytes());
  VisitFloatType(geometry.dtype, [&]<typename T>(T) {
    // Odd numerators of up to 8 bits, over 2^8 to 2^15. One byte of a draw
    // picks a level, so no element needs rounding.
    std::array<T, 256> levels;
    for (int level = 0; level < std::ssize(levels); ++level) {
      levels[level] = FromFloat<T>(std::ldexp(
          static_cast<float>(2 * level - 255) * scale, -8 - level % 8));
    }
    uint64_t draw = 0;
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i, draw >>= 8) {
      if (i % 8 == 0) draw = Philox(seed, static_cast<uint32_t>(i / 8));
      std::memcpy(&bytes[i * sizeof(T)], &levels[draw & 0xFF], sizeof(T));
    }
  });
  return bytes;
}

}  // namespace lockstep::ops
