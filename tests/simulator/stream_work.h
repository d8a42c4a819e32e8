#ifndef LOCKSTEP_TESTS_SIMULATOR_STREAM_WORK_H_
#define LOCKSTEP_TESTS_SIMULATOR_STREAM_WORK_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

// What the stand-ins for other libraries need of the simulated runtime.
namespace lockstep::simulator {

// Work that a library puts on a stream, as its kernel would be. It is called,
// on any thread, once the work before it is done, and then again until it
// returns true. It must not block, nor call the CUDA runtime. In a graph it
// runs once for each launch, and is destroyed with the last graph that has it.
using StreamWork = std::function<bool()>;

// Queues `work`, or records it if `stream` is being captured.
cudaError_t Enqueue(cudaStream_t stream, StreamWork work);

// Where the host may touch `bytes` of device memory, inside a StreamWork. Null
// unless they lie within one live allocation.
std::byte* HostAddressOf(const void* device_address, size_t bytes);

// Fails the device as a faulting kernel would, and prints `reason`.
void Fault(const std::string& reason);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_STREAM_WORK_H_
