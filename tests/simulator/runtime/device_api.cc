// The runtime's functions for devices, versions and errors.

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {
namespace {

cudaDeviceProp PropertiesOf(const Runtime& runtime, int gpu) {
  cudaDeviceProp properties = {};
  std::snprintf(properties.name, sizeof(properties.name), "Simulated GPU");
  properties.uuid.bytes[0] = static_cast<char>(gpu + 1);
  properties.pciBusID = gpu + 1;
  properties.major = 8;
  properties.minor = 6;
  // Few, so that small problems reach the launch shapes of large ones.
  properties.multiProcessorCount = 8;
  properties.totalGlobalMem = runtime.gpu_bytes();
  properties.l2CacheSize = 1 << 20;
  properties.warpSize = kLanes;
  properties.maxThreadsPerBlock = kMostThreadsPerBlock;
  properties.maxThreadsPerMultiProcessor = 1536;
  const auto copy = [](const dim3& limits, int* out) {
    std::ranges::copy(std::array{limits.x, limits.y, limits.z}, out);
  };
  copy(kLargestBlock, properties.maxThreadsDim);
  copy(kLargestGrid, properties.maxGridSize);
  properties.sharedMemPerBlock = kSharedBytesWithoutOptIn;
  properties.sharedMemPerBlockOptin = kMostSharedBytes;
  properties.sharedMemPerMultiprocessor = kMostSharedBytes + 1024;
  properties.unifiedAddressing = 1;
  properties.canMapHostMemory = 1;
  return properties;
}

cudaError_t GiveAttribute(const cudaDeviceProp& properties,
                          cudaDeviceAttr attribute, int* value) {
  const auto known = std::to_array<std::pair<cudaDeviceAttr, int>>({
      {cudaDevAttrComputeCapabilityMajor, properties.major},
      {cudaDevAttrComputeCapabilityMinor, properties.minor},
      {cudaDevAttrMultiProcessorCount, properties.multiProcessorCount},
      {cudaDevAttrWarpSize, properties.warpSize},
      {cudaDevAttrMaxThreadsPerBlock, properties.maxThreadsPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlock, properties.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin,
       properties.sharedMemPerBlockOptin},
      {cudaDevAttrL2CacheSize, properties.l2CacheSize},
      {cudaDevAttrPciBusId, properties.pciBusID},
  });
  for (const auto& [name, number] : known) {
    if (name == attribute) return Give(value, number);
  }
  Complain("device attribute " + std::to_string(attribute) +
           " is not simulated");
  return cudaErrorInvalidValue;
}

cudaError_t CheckIndex(const Runtime& runtime, int gpu) {
  return gpu >= 0 && gpu < runtime.gpu_count() ? cudaSuccess
                                               : cudaErrorInvalidDevice;
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

#define LOCKSTEP_ERROR(name, description) {name, #name, description}

ErrorText TextOf(cudaError_t error) {
  static constexpr auto kTexts = std::to_array<ErrorText>({
      LOCKSTEP_ERROR(cudaSuccess, "no error"),
      LOCKSTEP_ERROR(cudaErrorInvalidValue, "an argument is invalid"),
      LOCKSTEP_ERROR(cudaErrorMemoryAllocation, "out of memory"),
      LOCKSTEP_ERROR(cudaErrorInvalidConfiguration, "bad launch shape"),
      LOCKSTEP_ERROR(cudaErrorInvalidPitchValue, "bad pitch"),
      LOCKSTEP_ERROR(cudaErrorInvalidMemcpyDirection, "bad copy direction"),
      LOCKSTEP_ERROR(cudaErrorInvalidDeviceFunction, "no such kernel"),
      LOCKSTEP_ERROR(cudaErrorNoDevice, "there is no GPU"),
      LOCKSTEP_ERROR(cudaErrorInvalidDevice, "no such GPU"),
      LOCKSTEP_ERROR(cudaErrorInvalidPtx, "the PTX was not understood"),
      LOCKSTEP_ERROR(cudaErrorInvalidResourceHandle, "bad handle"),
      LOCKSTEP_ERROR(cudaErrorIllegalState, "the call is out of turn"),
      LOCKSTEP_ERROR(cudaErrorNotReady, "the work is not done yet"),
      LOCKSTEP_ERROR(cudaErrorIllegalAddress, "a kernel used a bad address"),
      LOCKSTEP_ERROR(cudaErrorLaunchTimeout, "a kernel did not end"),
      LOCKSTEP_ERROR(cudaErrorIllegalInstruction, "an instruction was misused"),
      LOCKSTEP_ERROR(cudaErrorMisalignedAddress, "an address was misaligned"),
      LOCKSTEP_ERROR(cudaErrorLaunchFailure, "work on the GPU failed"),
      LOCKSTEP_ERROR(cudaErrorNotSupported, "the call is not simulated"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureUnsupported,
                     "the call is forbidden during a capture"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureInvalidated,
                     "an earlier error spoiled the capture"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureMerge, "two captures would merge"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureUnmatched,
                     "the capture began on another stream"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureUnjoined,
                     "the capture has a fork that was not joined"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureIsolation,
                     "the capture would depend on work outside it"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureImplicit,
                     "the legacy stream would depend on a capture"),
      LOCKSTEP_ERROR(cudaErrorCapturedEvent,
                     "the event was last recorded in a capture"),
      LOCKSTEP_ERROR(cudaErrorStreamCaptureWrongThread,
                     "the capture began on another thread"),
  });
  const auto* const text = std::ranges::find(kTexts, error, &ErrorText::error);
  if (text != kTexts.end()) return *text;
  return {error, "unrecognized error code", "unrecognized error code"};
}

#undef LOCKSTEP_ERROR

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  return Give(version, CUDART_VERSION);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return Give(version, CUDART_VERSION);
}

cudaError_t cudaGetDeviceCount(int* count) {
  Give(count, 0);
  return Call(
      [&](Runtime& runtime) { return Give(count, runtime.gpu_count()); });
}

cudaError_t cudaGetDevice(int* device) {
  return Call([&](Runtime&) { return Give(device, ThisThread().gpu); });
}

cudaError_t cudaSetDevice(int device) {
  return Call([&](Runtime& runtime) {
    RETURN_IF_CUDA_ERROR(CheckIndex(runtime, device));
    ThisThread().gpu = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return Call([&](Runtime& runtime) {
    RETURN_IF_CUDA_ERROR(CheckIndex(runtime, device));
    return Give(properties, PropertiesOf(runtime, device));
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int device) {
  return Call([&](Runtime& runtime) {
    RETURN_IF_CUDA_ERROR(CheckIndex(runtime, device));
    return GiveAttribute(PropertiesOf(runtime, device), attribute, value);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return CallOnGpu([](Runtime& runtime) {
    for (const std::shared_ptr<Stream>& stream :
         runtime.current_gpu().streams) {
      if (stream->capture != nullptr) {
        return Invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported);
      }
    }
    RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
    return runtime.Synchronize(runtime.current_gpu());
  });
}

cudaError_t cudaPeekAtLastError() {
  return CallOnGpu([](Runtime&) { return ThisThread().last_error; });
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  ThisThread().last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return TextOf(error).name; }

const char* cudaGetErrorString(cudaError_t error) {
  return TextOf(error).description;
}

}  // extern "C"
}  // namespace lockstep::simulator
