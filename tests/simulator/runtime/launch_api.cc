// The runtime's functions for kernels, and those that nvcc's own code calls.

#include <cstring>
#include <list>

#include "tests/simulator/inspection.h"
#include "tests/simulator/ptx/grid.h"
#include "tests/simulator/runtime/programs.h"
#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {
namespace {

// It is filled before main(). After that the runtime's lock guards it.
struct Registry {
  static Registry& Get() {
    static auto& registry = *new Registry;
    return registry;
  }

  std::list<Program> programs;
  std::map<const void*, Function> functions;  // By the address of the stub.
};

// Gives a function that can run.
cudaError_t FindFunction(const void* stub, Function*& function) {
  const auto found = Registry::Get().functions.find(stub);
  if (found == Registry::Get().functions.end()) {
    return cudaErrorInvalidDeviceFunction;
  }
  function = &found->second;
  const std::string& error = function->decoded().error;
  if (error.empty()) return cudaSuccess;
  Complain("cannot run " + std::string(function->name()) + ": " + error);
  return cudaErrorInvalidPtx;
}

bool Fits(const dim3& shape, const dim3& largest) {
  return shape.x - 1 < largest.x && shape.y - 1 < largest.y &&
         shape.z - 1 < largest.z;
}

// What stands between <<< and >>>.
struct Configuration {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// A stack, since the arguments of one launch may make another.
std::vector<Configuration>& Configurations() {
  thread_local std::vector<Configuration> configurations;
  return configurations;
}

cudaError_t Check(const Configuration& shape, Function& function) {
  const Kernel& kernel = function.decoded().kernel;
  const int threads = shape.threads.x * shape.threads.y * shape.threads.z;
  if (!Fits(shape.blocks, kLargestGrid) ||
      !Fits(shape.threads, kLargestBlock) || threads > kMostThreadsPerBlock) {
    return cudaErrorInvalidConfiguration;
  }
  if (threads > kernel.most_threads) return cudaErrorInvalidValue;
  const auto opted_in = function.opted_in_bytes().find(ThisThread().gpu);
  const bool fits = opted_in != function.opted_in_bytes().end()
                        ? shape.shared_bytes <= opted_in->second
                        : shape.shared_bytes <= kSharedBytesWithoutOptIn &&
                              shape.shared_bytes + kernel.static_shared_bytes <=
                                  kSharedBytesWithoutOptIn;
  return fits ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t Launch(Runtime& runtime, const std::shared_ptr<Stream>& stream,
                   const void* stub, const Configuration& shape,
                   void** arguments) {
  Function* function = nullptr;
  RETURN_IF_CUDA_ERROR(FindFunction(stub, function));
  RETURN_IF_CUDA_ERROR(Check(shape, *function));
  const int gpu = ThisThread().gpu;
  if (stream->gpu.index != gpu) return cudaErrorInvalidResourceHandle;

  const Kernel& kernel = function->decoded().kernel;
  KernelLaunch launch = {
      .kernel = &kernel,
      .gpu = gpu,
      .blocks = shape.blocks,
      .threads = shape.threads,
      .dynamic_shared_bytes = static_cast<uint32_t>(shape.shared_bytes),
      .parameters = std::vector<std::byte>(kernel.parameter_bytes),
      .variables = function->program().VariablesOn(gpu, runtime.memory())};
  for (const ByteRange& parameter : kernel.parameters) {
    std::memcpy(&launch.parameters[parameter.start], *arguments++,
                parameter.size);
  }
  return runtime.Issue(
      stream, Once([&runtime, launch = std::move(launch)] {
        if (const auto fault =
                RunKernel(launch, runtime.memory().allocations())) {
          Runtime::Fail(*RunningGpu(), fault->code, fault->description);
        }
      }));
}

}  // namespace

std::vector<KernelReport> DecodeAllKernels() {
  const std::lock_guard lock(Runtime::Get().mutex());
  std::vector<KernelReport> reports;
  for (auto& [stub, function] : Registry::Get().functions) {
    reports.push_back({std::string(function.name()), function.decoded().error});
  }
  return reports;
}

std::string DecodingError(std::string_view ptx) {
  const Module module = ParseModule(ptx);
  std::string error = module.error;
  for (const Entry& entry : module.entries) {
    if (error.empty()) error = DecodeKernel(module, entry).error;
  }
  return error;
}

extern "C" {

cudaError_t cudaLaunchKernel(const void* stub, dim3 blocks, dim3 threads,
                             void** arguments, size_t shared_bytes,
                             cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    const cudaError_t result = Launch(
        runtime, stream, stub, {blocks, threads, shared_bytes}, arguments);
    if (result == cudaSuccess || stream->capture == nullptr) return result;
    return Invalidate(*stream->capture, result);
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute,
                                 int value) {
  return CallOnGpu([&](Runtime&) {
    Function* function = nullptr;
    RETURN_IF_CUDA_ERROR(FindFunction(stub, function));
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
      return cudaErrorNotSupported;
    }
    const uint32_t fixed = function->decoded().kernel.static_shared_bytes;
    if (value < 0 || value + fixed > kMostSharedBytes) {
      return cudaErrorInvalidValue;
    }
    function->opted_in_bytes()[ThisThread().gpu] = value;
    return cudaSuccess;
  });
}

// The toolkit's crt/host_runtime.h and crt/device_functions.h declare these.
// NOLINTBEGIN(readability-identifier-naming)

void** __cudaRegisterFatBinary(void* fat_binary) {
  return reinterpret_cast<void**>(
      &Registry::Get().programs.emplace_back(fat_binary));
}

void __cudaRegisterFunction(void** program, const char* stub,
                            char* /*device_function*/, const char* name,
                            int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*threads*/,
                            dim3* /*blocks*/, int* /*warp_size*/) {
  Registry::Get().functions.try_emplace(
      stub, *reinterpret_cast<Program*>(program), name);
}

// Variables are made from the PTX, and no function here takes a symbol.
void __cudaRegisterVar(void** /*program*/, char* /*symbol*/, char* /*address*/,
                       const char* /*name*/, int /*is_extern*/, size_t /*size*/,
                       int /*is_constant*/, int /*is_global*/) {}

// Programs are parsed on first use, and stay as long as the process.
void __cudaRegisterFatBinaryEnd(void** /*program*/) {}
void __cudaUnregisterFatBinary(void** /*program*/) {}
char __cudaInitModule(void** /*program*/) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads,
                                     size_t shared_bytes, cudaStream_t handle) {
  Configurations().push_back({blocks, threads, shared_bytes, handle});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* blocks, dim3* threads,
                                       size_t* shared_bytes, void* handle) {
  if (Configurations().empty()) return cudaErrorInvalidConfiguration;
  const Configuration top = Configurations().back();
  Configurations().pop_back();
  *blocks = top.blocks;
  *threads = top.threads;
  *shared_bytes = top.shared_bytes;
  *static_cast<cudaStream_t*>(handle) = top.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return Give(kernel, static_cast<cudaKernel_t>(const_cast<void*>(stub)));
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 blocks, dim3 threads,
                               void** arguments, size_t shared_bytes,
                               cudaStream_t handle) {
  return cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes,
                          handle);
}

// NOLINTEND(readability-identifier-naming)

}  // extern "C"
}  // namespace lockstep::simulator
