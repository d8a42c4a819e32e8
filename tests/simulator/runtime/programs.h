#ifndef LOCKSTEP_TESTS_SIMULATOR_RUNTIME_PROGRAMS_H_
#define LOCKSTEP_TESTS_SIMULATOR_RUNTIME_PROGRAMS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/simulator/ptx/decode_kernel.h"
#include "tests/simulator/ptx/module.h"
#include "tests/simulator/runtime/device_memory.h"

// The device code that nvcc's objects register as a program starts.
namespace lockstep::simulator {

// The code of one .cu file, which is parsed on first use.
class Program {
 public:
  // What __cudaRegisterFatBinary() gets.
  explicit Program(const void* fat_binary) : fat_binary_(fat_binary) {}

  const Module& module();
  // The addresses of the module's variables. One that found no room is 0.
  const std::vector<uint64_t>& VariablesOn(int gpu, DeviceMemory& memory);

 private:
  const void* fat_binary_;
  std::optional<Module> module_;
  std::map<int, std::vector<uint64_t>> variables_;
};

// A kernel, which is decoded on first use.
class Function {
 public:
  Function(Program& program, std::string_view name)
      : program_(program), name_(name) {}

  Program& program() const { return program_; }
  std::string_view name() const { return name_; }
  const DecodedKernel& decoded();

  // By GPU, the dynamic shared memory that a launch has been allowed.
  std::map<int, uint32_t>& opted_in_bytes() { return opted_in_bytes_; }

 private:
  Program& program_;
  std::string_view name_;
  std::optional<DecodedKernel> decoded_;
  std::map<int, uint32_t> opted_in_bytes_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_RUNTIME_PROGRAMS_H_
