// The stand-in must refuse or expose what NCCL's manual forbids.

#include <nccl.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <future>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/simulator/inspection.h"

namespace lockstep::simulator {
namespace {

using ::testing::HasSubstr;
using Words = std::array<uint32_t, 4>;

// Time enough for a call to return that wrongly does not block.
constexpr std::chrono::milliseconds kMoment(50);

ncclResult_t StateOf(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  EXPECT_EQ(ncclCommGetAsyncError(comm, &state), ncclSuccess);
  return state;
}

ncclResult_t Settle(ncclComm_t comm) {
  for (int poll = 0; poll < 10; ++poll) StateOf(comm);
  return StateOf(comm);
}

// One thread drives two non-blocking ranks, each on the GPU of its number.
class FakeNcclTest : public ::testing::Test {
 protected:
  struct Rank {
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    uint32_t* words = nullptr;
  };

  void SetUp() override { ASSERT_EQ(ncclGetUniqueId(&id_), ncclSuccess); }

  void TearDown() override {
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_EQ(ncclCommAbort(Use(rank).comm), ncclSuccess);
      EXPECT_EQ(TakeFault(), "");
      cudaFree(ranks_[rank].words);
    }
  }

  Rank& Use(int rank) {
    cudaSetDevice(rank);
    return ranks_[rank];
  }

  ncclComm_t Init(int rank, int gpu, int ranks = 2) {
    Rank& own = ranks_[rank];
    cudaSetDevice(gpu);
    cudaStreamCreateWithFlags(&own.stream, cudaStreamNonBlocking);
    cudaMalloc(&own.words, sizeof(Words));
    const Words first = {10U + rank, 10U + rank, 10U + rank, 10U + rank};
    cudaMemcpy(own.words, first.data(), sizeof(Words), cudaMemcpyDefault);
    cudaDeviceSynchronize();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT_EQ(ncclCommInitRankConfig(&own.comm, ranks, id_, rank, &config),
              ncclInProgress);
    return own.comm;
  }

  void FormGroup() {
    for (ncclComm_t comm : {Init(0, 0), Init(1, 1)}) {
      ASSERT_EQ(Settle(comm), ncclSuccess);
    }
  }

  ncclResult_t Gather(int rank, size_t count,
                      ncclDataType_t type = ncclUint32) {
    const Rank& own = Use(rank);
    return ncclAllGather(own.words + rank * count, own.words, count, type,
                         own.comm, own.stream);
  }

  void SettleBoth() {
    for (const Rank& rank : ranks_) ASSERT_EQ(Settle(rank.comm), ncclSuccess);
  }

  void GatherOnBoth() {
    for (int rank = 0; rank < 2; ++rank) {
      ASSERT_EQ(Gather(rank, 2), ncclInProgress);
    }
    SettleBoth();
  }

  Words Read(int rank) {
    const Rank& own = Use(rank);
    Words words = {};
    cudaMemcpyAsync(words.data(), own.words, sizeof(words), cudaMemcpyDefault,
                    own.stream);
    cudaStreamSynchronize(own.stream);
    return words;
  }

  void ExpectDisagreement() {
    SettleBoth();
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_NE(cudaStreamSynchronize(Use(rank).stream), cudaSuccess);
      EXPECT_THAT(TakeFault(), HasSubstr("ranks disagree"));
    }
  }

  // Records a gather, which does not run.
  cudaGraph_t Capture(int rank) {
    const Rank& own = Use(rank);
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(own.stream, cudaStreamCaptureModeThreadLocal);
    EXPECT_EQ(Gather(rank, 2), ncclInProgress);
    EXPECT_EQ(Settle(own.comm), ncclSuccess);
    EXPECT_EQ(cudaStreamEndCapture(own.stream, &graph), cudaSuccess);
    return graph;
  }

 private:
  ncclUniqueId id_ = {};
  std::array<Rank, 2> ranks_;
};

TEST_F(FakeNcclTest, JoiningAndTheFirstCollectiveWaitForThePeer) {
  ncclComm_t first = Init(0, 0);
  EXPECT_EQ(Settle(first), ncclInProgress);
  EXPECT_EQ(Gather(0, 2), ncclInvalidArgument);
  EXPECT_EQ(ncclCommDestroy(first), ncclInvalidArgument);
  Init(1, 1);
  SettleBoth();
  EXPECT_EQ(Gather(0, 2), ncclInProgress);
  EXPECT_EQ(Settle(first), ncclInProgress);
}

TEST_F(FakeNcclTest, WorkIssuedBeforeThePollPassesTheCollective) {
  FormGroup();
  ASSERT_EQ(Gather(0, 2), ncclInProgress);
  ASSERT_EQ(Gather(1, 2), ncclInProgress);
  EXPECT_EQ(StateOf(Use(0).comm), ncclInProgress);
  EXPECT_EQ(Read(0), (Words{10, 10, 10, 10}));
  SettleBoth();
  EXPECT_EQ(Read(0), (Words{10, 10, 11, 11}));
}

TEST_F(FakeNcclTest, RefusesTwoRanksOnOneGpuOfOneHost) {
  for (ncclComm_t comm : {Init(0, 0), Init(1, 0)}) {
    EXPECT_EQ(Settle(comm), ncclInvalidUsage);
  }
  EXPECT_EQ(Gather(0, 2), ncclInvalidUsage);
}

TEST_F(FakeNcclTest, RefusesRanksThatDisagreeOnTheSize) {
  for (ncclComm_t comm : {Init(0, 0, 2), Init(1, 1, 3)}) {
    EXPECT_EQ(Settle(comm), ncclInvalidUsage);
  }
}

TEST_F(FakeNcclTest, RefusesBadBuffersAndGoesOn) {
  FormGroup();
  const Rank& own = Use(1);
  const auto refusal = [&](const void* from, void* to, size_t count) {
    EXPECT_EQ(ncclAllGather(from, to, count, ncclUint32, own.comm, own.stream),
              ncclInvalidArgument);
    return std::string(ncclGetLastError(nullptr));
  };
  Words on_host = {};
  EXPECT_THAT(refusal(on_host.data(), own.words, 2), HasSubstr("sendbuff"));
  EXPECT_THAT(refusal(own.words, on_host.data(), 2), HasSubstr("recvbuff"));
  EXPECT_THAT(refusal(own.words, own.words + 3, 1), HasSubstr("recvbuff"));
  EXPECT_THAT(refusal(own.words, own.words, 2), HasSubstr("overlap"));
  EXPECT_EQ(ncclAllReduce(own.words, own.words + 1, 2, ncclUint32, ncclSum,
                          own.comm, own.stream),
            ncclInvalidArgument);
  GatherOnBoth();
  EXPECT_EQ(Read(1), (Words{10, 10, 11, 11}));
}

TEST_F(FakeNcclTest, FaultsOnCountsThatDiffer) {
  FormGroup();
  Gather(0, 1);
  Gather(1, 2);
  ExpectDisagreement();
}

TEST_F(FakeNcclTest, FaultsOnTypesThatDiffer) {
  FormGroup();
  Gather(0, 2, ncclUint32);
  Gather(1, 2, ncclFloat32);
  ExpectDisagreement();
}

TEST_F(FakeNcclTest, FaultsIfOnlyOneRankHasCaptured) {
  FormGroup();
  GatherOnBoth();
  cudaGraph_t graph = Capture(0);
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, Use(0).stream);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  Gather(1, 2);
  ExpectDisagreement();
}

TEST_F(FakeNcclTest, ALostPeerShowsOnlyAsAHangUntilTheAbort) {
  FormGroup();
  GatherOnBoth();
  Read(0);
  ncclCommAbort(std::exchange(Use(1).comm, nullptr));

  Gather(0, 2);
  EXPECT_EQ(Settle(Use(0).comm), ncclSuccess);
  std::future<Words> read =
      std::async(std::launch::async, [&] { return Read(0); });
  EXPECT_EQ(read.wait_for(kMoment), std::future_status::timeout);
  EXPECT_EQ(StateOf(Use(0).comm), ncclSuccess);
  ncclCommAbort(std::exchange(Use(0).comm, nullptr));
  EXPECT_EQ(read.get(), (Words{~0U, ~0U, ~0U, ~0U}));
}

TEST_F(FakeNcclTest, AbortAndDestroyWaitForTheGraphs) {
  FormGroup();
  GatherOnBoth();
  for (int rank = 0; rank < 2; ++rank) {
    Read(rank);
    cudaGraph_t graph = Capture(rank);
    std::future<ncclResult_t> ended = std::async(
        std::launch::async, rank == 0 ? ncclCommAbort : ncclCommDestroy,
        std::exchange(Use(rank).comm, nullptr));
    EXPECT_EQ(ended.wait_for(kMoment), std::future_status::timeout);
    cudaGraphDestroy(graph);
    EXPECT_EQ(ended.get(), ncclSuccess);
  }
}

TEST_F(FakeNcclTest, UseAfterTheAbortEndsTheProcess) {
  Init(0, 0);
  ncclComm_t comm = std::exchange(Use(0).comm, nullptr);
  ncclCommAbort(comm);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(StateOf(comm), "used after its end");
}

}  // namespace
}  // namespace lockstep::simulator
