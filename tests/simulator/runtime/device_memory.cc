#include "tests/simulator/runtime/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

namespace lockstep::simulator {
namespace {

constexpr uint64_t kAddressSpace = 1ULL << 40;
constexpr uint64_t kGap = 1 << 20;
// All that cudaMalloc promises.
constexpr uint64_t kAlignment = 256;
// Allocations of this size or more cost the host only the pages they write.
constexpr uint64_t kChunk = 2 << 20;

// A file of kChunk bytes of 0xFF, or -1.
int UnwrittenChunk() {
  static const int kFile = [] {
    const int file = memfd_create("unwritten", MFD_CLOEXEC);
    const std::vector<char> bytes(kChunk, '\xFF');
    return std::cmp_equal(write(file, bytes.data(), kChunk), kChunk) ? file
                                                                     : -1;
  }();
  return kFile;
}

std::byte* Reserve(uint64_t bytes) {
  void* const start = mmap(nullptr, bytes, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

std::byte* NewBytes(uint64_t bytes) {
  if (bytes < kChunk) {
    void* const data = operator new(bytes, std::align_val_t{kAlignment});
    return static_cast<std::byte*>(std::memset(data, 0xFF, bytes));
  }
  std::byte* const data = Reserve(bytes);
  for (uint64_t done = 0; data != nullptr && done < bytes; done += kChunk) {
    if (mmap(data + done, std::min(kChunk, bytes - done),
             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             UnwrittenChunk(), 0) == MAP_FAILED) {
      munmap(data, bytes);
      return nullptr;
    }
  }
  return data;
}

}  // namespace

uint64_t DeviceMemory::NewDeviceAddress(uint64_t bytes) {
  if (first_address_ == 0) {
    first_address_ = reinterpret_cast<uint64_t>(Reserve(kAddressSpace));
    next_address_ = first_address_ + kGap + kAlignment;
  }
  const uint64_t address = next_address_;
  const uint64_t end = address + (bytes / kGap + 2) * kGap;
  if (first_address_ == 0 || end > first_address_ + kAddressSpace) return 0;
  next_address_ = end;
  return address;
}

uint64_t DeviceMemory::Allocate(int gpu, uint64_t bytes) {
  if (bytes >= kAddressSpace) return 0;
  Allocation allocation = {.size = bytes, .gpu = gpu};
  if (gpu != Allocation::kPinnedHost) {
    allocation.address = NewDeviceAddress(bytes);
    if (allocation.address == 0) return 0;
  }
  allocation.data = NewBytes(bytes);
  if (allocation.data == nullptr) return 0;
  if (gpu == Allocation::kPinnedHost) {
    allocation.address = reinterpret_cast<uint64_t>(allocation.data);
  }
  allocations_[allocation.address] = allocation;
  return allocation.address;
}

void DeviceMemory::Free(const Allocation& allocation) {
  if (allocation.size < kChunk) {
    operator delete(allocation.data, std::align_val_t{kAlignment});
  } else {
    munmap(allocation.data, allocation.size);
  }
  allocations_.erase(allocations_.find(allocation.address));
}

const Allocation* DeviceMemory::Find(const void* address) const {
  const auto at = reinterpret_cast<uint64_t>(address);
  const Allocation* const below = AllocationBelow(allocations_, at);
  return below != nullptr && below->Holds(at, 1) ? below : nullptr;
}

std::byte* DeviceMemory::DataOf(const void* address, size_t bytes) const {
  const auto at = reinterpret_cast<uint64_t>(address);
  const Allocation* const allocation = Find(address);
  if (allocation == nullptr || !allocation->Holds(at, bytes)) return nullptr;
  return allocation->data + (at - allocation->address);
}

bool DeviceMemory::IsDeviceAddress(const void* address) const {
  return first_address_ != 0 &&
         reinterpret_cast<uint64_t>(address) - first_address_ < kAddressSpace;
}

uint64_t DeviceMemory::UsedBytes(int gpu) const {
  uint64_t used = 0;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.gpu == gpu) used += allocation.size;
  }
  return used;
}

}  // namespace lockstep::simulator
