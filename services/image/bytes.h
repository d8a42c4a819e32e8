#ifndef LOCKSTEP_SERVICES_IMAGE_BYTES_H_
#define LOCKSTEP_SERVICES_IMAGE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lockstep::image {

enum class ByteOrder : uint8_t { kBig, kLittle };

// The unsigned number in up to 4 bytes at `offset`, or 0 if they pass the end.
inline uint32_t NumberAt(std::string_view bytes, size_t offset, size_t size,
                         ByteOrder order = ByteOrder::kBig) {
  if (offset > bytes.size() || size > bytes.size() - offset) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < size; ++i) {
    const size_t next = order == ByteOrder::kBig ? i : size - 1 - i;
    number = (number << 8) | static_cast<uint8_t>(bytes[offset + next]);
  }
  return number;
}

}  // namespace lockstep::image

#endif  // LOCKSTEP_SERVICES_IMAGE_BYTES_H_
