#include "tests/simulator/runtime/programs.h"

#include <fatbinary_section.h>

#include <algorithm>
#include <cstring>

namespace lockstep::simulator {
namespace {

// NVIDIA does not document the container. These are the fields that nvcc 13
// writes at its start, and at the start of each image in it.
struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t content_bytes;
};

struct ImageHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t content_bytes;
};

constexpr uint32_t kContainerMagic = 0xBA55ED50;
constexpr uint16_t kPtxImage = 1;

// Empty if it has none as text.
std::string_view PtxOf(const void* fat_binary) {
  const auto* next = reinterpret_cast<const char*>(
      static_cast<const __fatBinC_Wrapper_t*>(fat_binary)->data);
  ContainerHeader container;
  std::memcpy(&container, next, sizeof(container));
  if (container.magic != kContainerMagic) return {};
  next += container.header_bytes;
  for (const char* const end = next + container.content_bytes; next < end;) {
    ImageHeader image;
    std::memcpy(&image, next, sizeof(image));
    next += image.header_bytes;
    const std::string_view content(next, image.content_bytes);
    if (image.kind == kPtxImage && Parser(content).token() == ".version") {
      return content.substr(0, content.find('\0'));
    }
    next += image.content_bytes;
  }
  return {};
}

uint64_t NewVariable(const Declaration& variable, int gpu,
                     DeviceMemory& memory) {
  if (variable.space == "shared" || variable.count == 0) return 0;
  const uint64_t address = memory.Allocate(gpu, variable.bytes());
  if (address == 0) return 0;
  std::byte* data = memory.allocations().at(address).data;
  std::memset(data, 0, variable.bytes());
  for (const uint64_t value : variable.initial_values) {
    std::memcpy(data, &value, variable.type.bits / 8);
    data += variable.type.bits / 8;
  }
  return address;
}

}  // namespace

const Module& Program::module() {
  if (!module_.has_value()) {
    const std::string_view ptx = PtxOf(fat_binary_);
    module_ = ParseModule(ptx);
    if (ptx.empty()) module_->error = "its object has no uncompressed PTX";
  }
  return *module_;
}

const std::vector<uint64_t>& Program::VariablesOn(int gpu,
                                                  DeviceMemory& memory) {
  const auto [addresses, is_new] = variables_.try_emplace(gpu);
  if (is_new) {
    for (const Declaration& variable : module().variables) {
      addresses->second.push_back(NewVariable(variable, gpu, memory));
    }
  }
  return addresses->second;
}

const DecodedKernel& Function::decoded() {
  if (decoded_.has_value()) return *decoded_;
  const Module& module = program_.module();
  const auto entry = std::ranges::find(module.entries, name_, &Entry::name);
  if (!module.error.empty()) {
    decoded_ = {.error = module.error};
  } else if (entry == module.entries.end()) {
    decoded_ = {.error = "its PTX has no such entry"};
  } else {
    decoded_ = DecodeKernel(module, *entry);
  }
  return *decoded_;
}

}  // namespace lockstep::simulator
