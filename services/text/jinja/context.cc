#include "services/text/jinja/context.h"

#include <algorithm>

#include "services/text/jinja/error.h"

namespace lockstep::jinja {

Context::Nested::Nested(Context& context) : context_(context) {
  if (context.depth_ == kMaxRenderDepth) {
    Fail("calls or values nest deeper than %d levels", kMaxRenderDepth);
  }
  context.Step();
  ++context.depth_;
}

void Context::Step(size_t count) {
  if (count > kMaxSteps - steps_) {
    Fail("rendering takes more than %d steps", kMaxSteps);
  }
  steps_ += count;
}

const void* Context::ConcatBytes(std::span<const std::byte> left,
                                 std::span<const std::byte> right) {
  // Copying a short value again costs less than tracking room after it.
  constexpr size_t kLeastBytesWithRoom = 256;
  if (left.empty()) return right.data();
  if (right.empty()) return left.data();

  const std::byte* start = left.data();
  std::span<std::byte> room;
  if (auto entry = spare_.extract(start + left.size())) room = entry.mapped();
  if (room.size() < right.size()) {
    const size_t size = left.size() + right.size();
    const size_t capacity = size < kLeastBytesWithRoom ? size : size + size / 2;
    room = {static_cast<std::byte*>(allocate(capacity)), capacity};
    start = room.data();
    std::ranges::copy(left, room.begin());
    room = room.subspan(left.size());
  }
  std::ranges::copy(right, room.begin());
  room = room.subspan(right.size());
  if (!room.empty()) spare_.emplace(room.data(), room);
  return start;
}

void* Context::do_allocate(size_t bytes, size_t alignment) {
  if (bytes > kMaxMemoryBytes - bytes_) {
    Fail("rendering needs more than %d MiB of memory", kMaxMemoryBytes >> 20);
  }
  bytes_ += bytes;
  return arena_.allocate(bytes, alignment);
}

}  // namespace lockstep::jinja
