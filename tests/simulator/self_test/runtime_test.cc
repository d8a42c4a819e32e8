// The stand-in for the CUDA runtime is as strict as the real one's manual.

#include <csignal>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

#include "tests/simulator/self_test/gpu_fixture.h"
#include "tests/simulator/self_test/probes.h"
#include "tests/simulator/stream_work.h"

namespace lockstep::simulator {
namespace {

// New memory, as an int.
constexpr int kUnwritten = ~0;

// As in the product, no stream is ordered with the legacy one.
class SimulatedRuntimeTest : public GpuFixture {
 protected:
  void SetUp() override {
    ASSERT_CUDA_OK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    ASSERT_CUDA_OK(cudaStreamCreateWithFlags(&other_, cudaStreamNonBlocking));
    ASSERT_CUDA_OK(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    void* pinned = nullptr;
    ASSERT_CUDA_OK(cudaMallocHost(&pinned, sizeof(int)));
    pinned_ = static_cast<int*>(pinned);
    counter_ = Put(std::vector{0});
  }

  void TearDown() override {
    GpuFixture::TearDown();
    if (graph_ != nullptr) {
      EXPECT_CUDA_OK(cudaGraphExecDestroy(graph_));
    }
    EXPECT_CUDA_OK(cudaFreeHost(pinned_));
    EXPECT_CUDA_OK(cudaEventDestroy(event_));
    EXPECT_CUDA_OK(cudaStreamDestroy(other_));
    EXPECT_CUDA_OK(cudaStreamDestroy(stream_));
  }

  cudaError_t Add(int addend, cudaStream_t stream) {
    return LaunchAdd(counter_, addend, counter_, {.stream = stream});
  }
  cudaError_t CopyIn(cudaStream_t stream) {
    return cudaMemcpyAsync(counter_, pinned_, sizeof(int),
                           cudaMemcpyHostToDevice, stream);
  }
  cudaError_t CopyOut(cudaStream_t stream) {
    return cudaMemcpyAsync(pinned_, counter_, sizeof(int),
                           cudaMemcpyDeviceToHost, stream);
  }
  // The counter after the work of `stream`.
  int CountAfter(cudaStream_t stream) {
    EXPECT_CUDA_OK(CopyOut(stream));
    EXPECT_CUDA_OK(cudaStreamSynchronize(stream));
    return *pinned_;
  }

  void BeginCapture(
      cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    EXPECT_CUDA_OK(cudaStreamBeginCapture(stream_, mode));
  }
  // If it succeeds, `graph_` can be launched.
  cudaError_t EndCapture() {
    cudaGraph_t recorded = nullptr;
    const cudaError_t result = cudaStreamEndCapture(stream_, &recorded);
    if (result != cudaSuccess) {
      EXPECT_EQ(recorded, nullptr);
      return result;
    }
    if (graph_ != nullptr) {
      EXPECT_CUDA_OK(cudaGraphExecDestroy(graph_));
    }
    EXPECT_CUDA_OK(cudaGraphInstantiate(&graph_, recorded, 0));
    return cudaGraphDestroy(recorded);
  }

  cudaStream_t stream_ = nullptr;
  cudaStream_t other_ = nullptr;
  cudaEvent_t event_ = nullptr;
  cudaGraphExec_t graph_ = nullptr;
  int* pinned_ = nullptr;
  int* counter_ = nullptr;
};

TEST_F(SimulatedRuntimeTest, AMissingStreamSyncGivesStaleData) {
  ASSERT_CUDA_OK(Add(5, stream_));
  ASSERT_CUDA_OK(CopyOut(stream_));
  EXPECT_EQ(*pinned_, kUnwritten);
  ASSERT_CUDA_OK(cudaStreamSynchronize(other_));
  EXPECT_EQ(Get(counter_, 1)[0], 0);
  EXPECT_EQ(*pinned_, kUnwritten);

  ASSERT_CUDA_OK(cudaStreamSynchronize(stream_));
  EXPECT_EQ(*pinned_, 5);
}

TEST_F(SimulatedRuntimeTest, ASourceThatIsReusedTooSoonSpoilsItsCopy) {
  *pinned_ = 1;
  ASSERT_CUDA_OK(CopyIn(stream_));
  *pinned_ = 2;
  EXPECT_EQ(CountAfter(stream_), 2);

  *pinned_ = 1;
  ASSERT_CUDA_OK(CopyIn(stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  ASSERT_CUDA_OK(cudaEventSynchronize(event_));
  *pinned_ = 2;
  EXPECT_EQ(CountAfter(stream_), 1);
}

TEST_F(SimulatedRuntimeTest, AMissingEventWaitGivesStaleData) {
  ASSERT_CUDA_OK(Add(5, stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  EXPECT_EQ(CountAfter(other_), 0);

  ASSERT_CUDA_OK(cudaStreamWaitEvent(other_, event_, 0));
  EXPECT_EQ(CountAfter(other_), 5);
}

TEST_F(SimulatedRuntimeTest, AWaitCoversOnlyTheRecordBeforeIt) {
  ASSERT_CUDA_OK(Add(5, stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  ASSERT_CUDA_OK(cudaStreamWaitEvent(other_, event_, 0));
  ASSERT_CUDA_OK(Add(100, stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  EXPECT_EQ(CountAfter(other_), 5);
}

TEST_F(SimulatedRuntimeTest, TheLegacyStreamWaitsForBlockingOnes) {
  ASSERT_CUDA_OK(Add(5, cudaStreamPerThread));
  EXPECT_EQ(Get(counter_, 1)[0], 5);
}

TEST_F(SimulatedRuntimeTest, AnEventIsNotReadyAtFirstAndThatIsNoError) {
  EXPECT_CUDA_OK(cudaEventQuery(event_));  // It was never recorded.
  ASSERT_CUDA_OK(CopyOut(stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  EXPECT_EQ(cudaEventQuery(event_), cudaErrorNotReady);
  EXPECT_EQ(*pinned_, kUnwritten);
  EXPECT_CUDA_OK(cudaGetLastError());
  EXPECT_CUDA_OK(cudaEventQuery(event_));
  EXPECT_EQ(*pinned_, 0);
}

TEST_F(SimulatedRuntimeTest, ALibrarysWorkIsRetriedInItsTurn) {
  ASSERT_CUDA_OK(Add(5, stream_));
  ASSERT_CUDA_OK(Enqueue(stream_, [this, tries = 0]() mutable {
    if (++tries < 3) return false;
    *reinterpret_cast<int*>(HostAddressOf(counter_, sizeof(int))) *= 10;
    return true;
  }));
  ASSERT_CUDA_OK(Add(1, stream_));
  EXPECT_EQ(CountAfter(stream_), 51);
  EXPECT_EQ(HostAddressOf(counter_, sizeof(int) + 1), nullptr);
}

using SimulatedRuntimeDeathTest = SimulatedRuntimeTest;

TEST_F(SimulatedRuntimeDeathTest, TheHostCannotTouchDeviceMemory) {
  // A sanitizer's handler would turn the signal into an exit.
  const auto touch = [](volatile int* memory, bool write) {
    std::signal(SIGSEGV, SIG_DFL);
    if (write) *memory = 1;
    return *memory;
  };
  EXPECT_EXIT(touch(counter_, false), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(touch(counter_, true), testing::KilledBySignal(SIGSEGV), "");
  *pinned_ = 3;
  ASSERT_CUDA_OK(CopyIn(stream_));
  EXPECT_EQ(CountAfter(stream_), 3);
}

TEST_F(SimulatedRuntimeTest, NewMemoryIsNanAndCountsAgainstTheGpu) {
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  ASSERT_CUDA_OK(cudaMemGetInfo(&before, &total));
  // Small and large allocations are made in different ways.
  constexpr size_t kLarge = 1'500'000;
  EXPECT_EQ(Get(Fresh<int>(1), 1)[0], kUnwritten);
  EXPECT_EQ(Get(Fresh<int>(kLarge) + kLarge - 1, 1)[0], kUnwritten);
  ASSERT_CUDA_OK(cudaMemGetInfo(&after, &total));
  EXPECT_EQ(before - after, (kLarge + 1) * sizeof(int));

  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, after + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_CUDA_OK(cudaGetLastError());
  ASSERT_CUDA_OK(cudaMalloc(&memory, after));
  EXPECT_CUDA_OK(cudaFree(memory));
}

TEST_F(SimulatedRuntimeTest, FreeingTakesOnlyWhatItsPartnerGave) {
  void* memory = nullptr;
  ASSERT_CUDA_OK(cudaMalloc(&memory, 8));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 256, 0);
  EXPECT_EQ(cudaFree(static_cast<int*>(memory) + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFreeHost(memory), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(pinned_), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(cudaFree(memory));
  EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(cudaFree(nullptr));
}

TEST_F(SimulatedRuntimeTest, BadCopiesAreRefused) {
  const auto copy = [&](void* to, const void* from, size_t bytes, int kind) {
    return cudaMemcpyAsync(to, from, bytes, static_cast<cudaMemcpyKind>(kind),
                           stream_);
  };
  int* const two = Fresh<int>(2);
  EXPECT_EQ(copy(counter_, two, 8, cudaMemcpyDeviceToDevice),
            cudaErrorInvalidValue);
  EXPECT_EQ(copy(two, pinned_, 8, cudaMemcpyHostToDevice),
            cudaErrorInvalidValue);
  EXPECT_EQ(copy(two, pinned_, 4, cudaMemcpyDeviceToHost),
            cudaErrorInvalidValue);
  EXPECT_EQ(copy(two, pinned_, 4, cudaMemcpyDefault + 1),
            cudaErrorInvalidMemcpyDirection);
  EXPECT_CUDA_OK(copy(two, pinned_, 4, cudaMemcpyDefault));
}

TEST_F(SimulatedRuntimeTest, BadLaunchesAreRefusedAndRunNothing) {
  const auto launch = [&](dim3 blocks, dim3 threads) {
    return LaunchAdd(counter_, 1, counter_, {stream_, blocks, threads});
  };
  EXPECT_EQ(launch(0, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch({1, 65536}, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, {32, 33}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(cudaLaunchKernel(pinned_, 1, 1, nullptr, 0, stream_),
            cudaErrorInvalidDeviceFunction);
  EXPECT_EQ(CountAfter(stream_), 0);
}

TEST_F(SimulatedRuntimeTest, OnlyGpusThatExistCanBeNamed) {
  int count = 0;
  int value = 0;
  cudaDeviceProp properties = {};
  ASSERT_CUDA_OK(cudaGetDeviceCount(&count));
  for (const int gpu : {-1, count}) {
    EXPECT_EQ(cudaSetDevice(gpu), cudaErrorInvalidDevice);
    EXPECT_EQ(cudaGetDeviceProperties(&properties, gpu),
              cudaErrorInvalidDevice);
    EXPECT_EQ(
        cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, gpu),
        cudaErrorInvalidDevice);
  }
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidDevice");
}

TEST_F(SimulatedRuntimeTest, EachThreadHasItsOwnGpuWhoseStreamsItMustUse) {
  std::thread([&] {
    EXPECT_CUDA_OK(cudaSetDevice(1));
    EXPECT_EQ(Add(1, stream_), cudaErrorInvalidResourceHandle);
    EXPECT_EQ(cudaEventRecord(event_, cudaStreamPerThread),
              cudaErrorInvalidResourceHandle);
  }).join();
  int gpu = -1;
  EXPECT_CUDA_OK(cudaGetDevice(&gpu));
  EXPECT_EQ(gpu, 0);
  EXPECT_CUDA_OK(cudaGetLastError());
}

TEST_F(SimulatedRuntimeTest, DestroyedHandlesAreRefused) {
  constexpr cudaError_t kStale = cudaErrorInvalidResourceHandle;
  cudaStream_t stream = nullptr;
  ASSERT_CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  ASSERT_CUDA_OK(cudaStreamDestroy(stream));
  EXPECT_EQ(Add(1, stream), kStale);
  EXPECT_EQ(cudaStreamSynchronize(stream), kStale);
  EXPECT_EQ(cudaStreamDestroy(stream), kStale);

  cudaEvent_t event = nullptr;
  ASSERT_CUDA_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  ASSERT_CUDA_OK(cudaEventDestroy(event));
  EXPECT_EQ(cudaEventRecord(event, stream_), kStale);
  EXPECT_EQ(cudaEventQuery(event), kStale);
  EXPECT_EQ(cudaEventSynchronize(event), kStale);
  EXPECT_EQ(cudaEventDestroy(event), kStale);
}

TEST_F(SimulatedRuntimeTest, AFaultShowsLateAndThenFailsEveryCall) {
  constexpr cudaError_t kFault = cudaErrorIllegalAddress;
  ASSERT_CUDA_OK(LaunchAdd(nullptr, 1, counter_, {.stream = stream_}));
  ASSERT_CUDA_OK(CopyOut(stream_));
  ASSERT_CUDA_OK(cudaEventRecord(event_, stream_));
  EXPECT_EQ(cudaEventSynchronize(event_), kFault);
  EXPECT_EQ(*pinned_, kUnwritten);

  void* memory = nullptr;
  EXPECT_EQ(cudaGetLastError(), kFault);
  EXPECT_EQ(cudaGetLastError(), kFault);
  EXPECT_EQ(cudaEventQuery(event_), kFault);
  EXPECT_EQ(cudaMalloc(&memory, 1), kFault);
  EXPECT_EQ(Add(1, other_), kFault);
  EXPECT_MENTIONS(TakeFault(), "block (0, 0, 0), thread (0, 0, 0)");
}

using SimulatedGraphTest = SimulatedRuntimeTest;

TEST_F(SimulatedGraphTest, CaptureRunsNothingAndEachLaunchRunsAll) {
  BeginCapture();
  ASSERT_CUDA_OK(Add(1, stream_));
  ASSERT_CUDA_OK(Add(10, stream_));
  ASSERT_CUDA_OK(EndCapture());
  EXPECT_EQ(CountAfter(stream_), 0);

  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  EXPECT_EQ(Get(counter_, 1)[0], 0);
  EXPECT_EQ(CountAfter(stream_), 22);
}

TEST_F(SimulatedGraphTest, ArgumentsAreFrozenAndMemoryIsReadAnew) {
  BeginCapture();
  ASSERT_CUDA_OK(CopyIn(stream_));
  ASSERT_CUDA_OK(Add(7, stream_));
  ASSERT_CUDA_OK(EndCapture());
  // The same kernel, whose new arguments take the place of the old on the host.
  ASSERT_CUDA_OK(Add(1000, stream_));
  for (const int input : {10, 20}) {
    *pinned_ = input;
    ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
    EXPECT_EQ(CountAfter(stream_), input + 7);
  }
}

TEST_F(SimulatedGraphTest, MemoryThatWasFreedSinceTheCaptureFaults) {
  void* scratch = nullptr;
  ASSERT_CUDA_OK(cudaMalloc(&scratch, sizeof(int)));
  BeginCapture();
  ASSERT_CUDA_OK(
      LaunchAdd(counter_, 1, static_cast<int*>(scratch), {.stream = stream_}));
  ASSERT_CUDA_OK(EndCapture());
  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  ASSERT_CUDA_OK(cudaFree(scratch));  // It waits for that launch.

  Fresh<int>(1);  // A real allocator might give out the same address here.
  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorIllegalAddress);
  EXPECT_MENTIONS(TakeFault(), "outside every allocation");
}

TEST_F(SimulatedGraphTest, ALaunchOutlivesItsGraph) {
  BeginCapture();
  ASSERT_CUDA_OK(Add(1, stream_));
  ASSERT_CUDA_OK(EndCapture());
  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  ASSERT_CUDA_OK(cudaGraphExecDestroy(graph_));
  EXPECT_EQ(cudaGraphLaunch(graph_, stream_), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGraphExecDestroy(graph_), cudaErrorInvalidValue);
  graph_ = nullptr;
  EXPECT_EQ(CountAfter(stream_), 1);
}

TEST_F(SimulatedGraphTest, AForkedStreamMustBeJoined) {
  const auto fork = [&] {
    BeginCapture();
    EXPECT_CUDA_OK(cudaEventRecord(event_, stream_));
    EXPECT_CUDA_OK(cudaStreamWaitEvent(other_, event_, 0));
    EXPECT_CUDA_OK(Add(3, other_));
  };
  fork();
  EXPECT_EQ(EndCapture(), cudaErrorStreamCaptureUnjoined);

  fork();
  ASSERT_CUDA_OK(cudaEventRecord(event_, other_));
  ASSERT_CUDA_OK(cudaStreamWaitEvent(stream_, event_, 0));
  ASSERT_CUDA_OK(EndCapture());
  ASSERT_CUDA_OK(cudaGraphLaunch(graph_, stream_));
  EXPECT_EQ(CountAfter(stream_), 3);
}

TEST_F(SimulatedGraphTest, ACallThatCannotBeReplayedSpoilsTheCapture) {
  constexpr cudaError_t kUnsupported = cudaErrorStreamCaptureUnsupported;
  struct Misuse {
    const char* name;
    cudaError_t error;
    std::function<cudaError_t()> call;
  };
  void* memory = nullptr;
  ASSERT_CUDA_OK(cudaEventRecord(event_, other_));
  const std::vector<Misuse> misuses = {
      {"allocate", kUnsupported, [&] { return cudaMalloc(&memory, 1); }},
      {"pin", kUnsupported, [&] { return cudaMallocHost(&memory, 1); }},
      {"free", kUnsupported, [&] { return cudaFree(counter_); }},
      {"sync", kUnsupported, [&] { return cudaStreamSynchronize(stream_); }},
      {"sync all", kUnsupported, [] { return cudaDeviceSynchronize(); }},
      {"ask about an event outside", kUnsupported,
       [&] { return cudaEventQuery(event_); }},
      {"wait for an event outside", cudaErrorStreamCaptureIsolation,
       [&] { return cudaStreamWaitEvent(stream_, event_, 0); }},
      {"sync with an event inside", cudaErrorCapturedEvent,
       [&] {
         EXPECT_CUDA_OK(cudaEventRecord(event_, stream_));
         return cudaEventSynchronize(event_);
       }},
  };
  for (const Misuse& misuse : misuses) {
    SCOPED_TRACE(misuse.name);
    BeginCapture();
    EXPECT_CUDA_OK(Add(1, stream_));
    EXPECT_EQ(misuse.call(), misuse.error);
    EXPECT_EQ(Add(1, stream_), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(EndCapture(), cudaErrorStreamCaptureInvalidated);
  }
  EXPECT_EQ(CountAfter(stream_), 0);
}

TEST_F(SimulatedGraphTest, OnlyAGlobalCaptureBindsOtherThreads) {
  const auto free_elsewhere = [] {
    cudaError_t result = cudaSuccess;
    std::thread([&] { result = cudaFree(nullptr); }).join();
    return result;
  };
  BeginCapture(cudaStreamCaptureModeGlobal);
  EXPECT_EQ(free_elsewhere(), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(EndCapture(), cudaErrorStreamCaptureInvalidated);

  BeginCapture(cudaStreamCaptureModeThreadLocal);
  EXPECT_CUDA_OK(free_elsewhere());
  EXPECT_CUDA_OK(EndCapture());
}

TEST_F(SimulatedGraphTest, ACaptureBeginsOnceAndEndsOnItsOwnThread) {
  constexpr auto kMode = cudaStreamCaptureModeThreadLocal;
  EXPECT_EQ(EndCapture(), cudaErrorIllegalState);
  EXPECT_EQ(cudaStreamBeginCapture(cudaStreamLegacy, kMode),
            cudaErrorStreamCaptureUnsupported);
  BeginCapture(kMode);
  EXPECT_EQ(cudaStreamBeginCapture(stream_, kMode), cudaErrorIllegalState);
  std::thread([&] {
    EXPECT_EQ(EndCapture(), cudaErrorStreamCaptureWrongThread);
  }).join();
  EXPECT_EQ(EndCapture(), cudaErrorStreamCaptureInvalidated);
}

}  // namespace
}  // namespace lockstep::simulator
