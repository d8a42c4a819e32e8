// The collectives on NCCL, among processes. Every rank runs the test's body.

#include <sys/wait.h>

#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tests/ops/native/cuda/rank_processes.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using std::chrono::milliseconds;
using Words = std::vector<uint32_t>;

constexpr milliseconds kBrief(300);
constexpr milliseconds kLong(20'000);
// What a rank exits with if an expectation fails. The watchdog's status is 1.
constexpr int kRankFailed = 2;

// Words that differ for each `seed`. As floats, some are NaNs with payloads,
// denormals or -0, which only a copy leaves as they are.
Words Pattern(int64_t count, uint32_t seed) {
  Words words(count);
  for (uint32_t i = 0; std::cmp_less(i, count); ++i) {
    words[i] = i % 5 == 4 ? 0x80000000 : (i + seed * 1'000'003) * 0x9E3779B1;
  }
  return words;
}

// A matrix with `gap` words behind each row, which no collective may touch.
struct Shape {
  int64_t stride() const { return width + gap; }
  int64_t words() const { return rows * stride(); }

  int64_t rows = 0;
  int64_t width = 0;
  int64_t gap = 0;
};

class NcclTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const absl::Status gpu = FindDevice("cuda").status();
    if (absl::IsFailedPrecondition(gpu)) GTEST_SKIP() << gpu.message();
  }

  void TearDown() override {
    if (ranks_ == nullptr) return;
    if (group_ != nullptr) {
      if (HasFailure()) group_->Abort(absl::InternalError("the test failed"));
      group_->Close();
      EXPECT_OK(stream_->Synchronize());
    }
    if (rank() != 0) {
      std::fflush(stdout);
      std::_Exit(HasFailure() ? kRankFailed : 0);
    }
    for (int peer = 1; peer < size() && !HasFailure(); ++peer) {
      if (peer != lost_rank_) {
        EXPECT_EQ(ranks_->Await(peer), 0) << "rank " << peer << " has failed";
      }
    }
  }

  absl::Status Start(const GroupPlan& plan) {
    const ::testing::TestInfo* const test =
        ::testing::UnitTest::GetInstance()->current_test_info();
    ASSIGN_OR_RETURN(
        ranks_,
        RankProcesses::Start(
            absl::StrFormat("%s.%s", test->test_suite_name(), test->name()),
            plan));
    ASSIGN_OR_RETURN(stream_, ranks_->device().NewStream(1));
    ASSIGN_OR_RETURN(done_, stream_->NewEvent());
    return absl::OkStatus();
  }

  absl::Status Join(milliseconds join_timeout = kPatient,
                    milliseconds close_timeout = kLong) {
    ASSIGN_OR_RETURN(
        group_,
        ranks_->device().FormGroup(
            ranks_->host(), {ranks_->group_id(), join_timeout, close_timeout}));
    return absl::OkStatus();
  }

  absl::Status Form(const GroupPlan& plan) {
    RETURN_IF_ERROR(Start(plan));
    return Join();
  }

  int rank() const { return ranks_->host()->rank(); }
  int size() const { return ranks_->host()->size(); }
  Communicator& group() { return *group_; }
  Stream& stream() { return *stream_; }
  Handle handle() { return {.stream = stream_.get()}; }

  absl::Status Finish() {
    RETURN_IF_ERROR(done_->Record());
    return group_->Await(*done_);
  }

  // The whole of `shape`, with its gaps.
  View Allocate(const Shape& shape, DType dtype = DType::kF32) {
    tensors_.push_back(Tensor::Allocate(ranks_->device(),
                                        {dtype, {shape.rows, shape.stride()}},
                                        MemoryUse::kDense)
                           .value());
    return tensors_.back().view();
  }

  void Put(const Words& words, const View& to) {
    EXPECT_OK(stream_->CopyToDevice(std::as_bytes(std::span(words)), to));
    EXPECT_OK(Finish());
  }

  Words Get(const ConstView& from) {
    Words words(from.geometry().elements());
    EXPECT_OK(Finish());
    EXPECT_OK(
        stream_->CopyToHost(from, std::as_writable_bytes(std::span(words))));
    EXPECT_OK(stream_->Synchronize());
    return words;
  }

  // Gives each rank other words, runs `gather`, and expects every word to be
  // that of the rank which `owner(row, column)` names.
  void ExpectGathered(const Shape& shape, const View& whole,
                      absl::FunctionRef<int(int64_t, int64_t)> owner,
                      absl::FunctionRef<absl::Status()> gather) {
    std::vector<Words> given(size());
    for (Words& words : given) words = Pattern(shape.words(), ++seed_);
    Words expected = given[rank()];
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t column = 0; column < shape.width; ++column) {
        const int64_t at = row * shape.stride() + column;
        expected[at] = given[owner(row, column)][at];
      }
    }
    Put(given[rank()], whole);
    ASSERT_OK(gather());
    EXPECT_TRUE(Get(whole) == expected)
        << shape.rows << " x " << shape.width << " on rank " << rank();
  }

  // Leaves rank 0 with a graph that waits for rank 1, which is frozen.
  absl::StatusOr<std::unique_ptr<Graph>> LaunchAloneInAGraph() {
    ASSIGN_OR_RETURN(std::unique_ptr<Graph> graph, CaptureAGather());
    if (rank() == 1) std::raise(SIGSTOP);
    if (!WIFSTOPPED(AwaitLoss(1))) return Invalid("rank 1 has exited");
    RETURN_IF_ERROR(graph->Launch());
    return graph;
  }

  absl::StatusOr<std::unique_ptr<Graph>> CaptureAGather() {
    const View matrix = Allocate({1, size()});
    return stream_->Capture([&] {
      return group_->GatherColumns(handle(), Partition::Even(size(), size()),
                                   matrix);
    });
  }

  // For rank 0: the status of the one rank that is not expected to exit with 0.
  int AwaitLoss(int peer) { return ranks_->Await(lost_rank_ = peer); }

 private:
  std::unique_ptr<RankProcesses> ranks_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> done_;
  std::vector<Tensor> tensors_;
  std::shared_ptr<Communicator> group_;
  uint32_t seed_ = 0;
  int lost_rank_ = -1;
};

int OwnerOf(const Partition& partition, int64_t index) {
  int rank = 0;
  while (!partition[rank].contains(index)) ++rank;
  return rank;
}

TEST_F(NcclTest, GathersColumnsFromEvenUnevenAndEmptyShards) {
  ASSERT_OK(Form({.ranks = 3}));
  const std::vector<Shape> shapes = {
      {1, 96},    {5, 96}, {4, 96, 3}, {1, 100}, {7, 128, 4}, {3, 131, 2},
      {1, 40, 1}, {6, 40}, {1, 7},     {2, 7},   {0, 96},     {2, 30'001}};
  for (const Shape& shape : shapes) {
    const auto columns = Partition::Even(shape.width, size(), 32);
    const View whole = Allocate(shape);
    ExpectGathered(
        shape, whole,
        [&](int64_t /*row*/, int64_t at) { return OwnerOf(columns, at); },
        [&] {
          return group().GatherColumns(handle(), columns,
                                       whole.Columns({0, shape.width}));
        });
  }
}

// Too many ranks for one real GPU.
using SimulatedNcclTest = NcclTest;

TEST_F(SimulatedNcclTest, GathersFromMoreRanksThanOneLaunchCopies) {
  ASSERT_OK(Start({.ranks = 10}));
  // A user's setting overrides the communicator's, and must do no harm.
  if (rank() == 1) setenv("NCCL_COMM_BLOCKING", "1", /*replace=*/1);
  ASSERT_OK(Join());
  const Shape shape = {2, 43};
  const auto columns = Partition::Even(shape.width, size());
  const View matrix = Allocate(shape);
  ExpectGathered(
      shape, matrix,
      [&](int64_t /*row*/, int64_t at) { return OwnerOf(columns, at); },
      [&] { return group().GatherColumns(handle(), columns, matrix); });
}

TEST_F(NcclTest, GathersRowsByKeyAndAddsFloats) {
  ASSERT_OK(Form({.ranks = 3}));
  const Words keys = {39, 0, 31, 32, 5};
  const View all_keys = Allocate({std::ssize(keys), 1}, DType::kI32);
  Put(keys, all_keys);
  const auto owners = Partition::Even(40, size(), 32);  // Rank 2 has none.
  for (const Shape& shape : {Shape{1, 9, 2}, {5, 130}, {4, 33, 3}}) {
    const View whole = Allocate(shape);
    ExpectGathered(
        shape, whole,
        [&](int64_t row, int64_t /*at*/) { return OwnerOf(owners, keys[row]); },
        [&] {
          return group().GatherRows(handle(), owners,
                                    all_keys.Rows({0, shape.rows}),
                                    whole.Columns({0, shape.width}));
        });
  }

  // These sums are exact in any order.
  const Shape shape = {3, 7001};
  const auto multiples_of = [&](float factor) {
    Words words(shape.words());
    for (int i = 0; i < shape.words(); ++i) {
      words[i] = std::bit_cast<uint32_t>(factor * static_cast<float>(i - 99));
    }
    return words;
  };
  const View matrix = Allocate(shape);
  Put(multiples_of(0.25F + static_cast<float>(rank())), matrix);
  ASSERT_OK(group().AllReduce(handle(), matrix));
  EXPECT_TRUE(Get(matrix) == multiples_of(0.25F + 1.25F + 2.25F));
}

TEST_F(NcclTest, AGraphGathersNewValuesAtEachLaunch) {
  ASSERT_OK(Form({.ranks = 2}));
  const Shape shape = {3, 70, 2};
  const auto columns = Partition::Even(shape.width, size(), 32);
  const View whole = Allocate(shape);
  const View sum = Allocate({1, 1});
  const auto issue = [&] {
    RETURN_IF_ERROR(group().AllReduce(handle(), sum));
    return group().GatherColumns(handle(), columns,
                                 whole.Columns({0, shape.width}));
  };
  Put({std::bit_cast<uint32_t>(1.0F)}, sum);
  ASSERT_OK(issue());
  ASSERT_OK_AND_ASSIGN(const auto graph, stream().Capture(issue));
  for (const bool as_graph : {true, true, false, true}) {
    ExpectGathered(
        shape, whole,
        [&](int64_t /*row*/, int64_t at) { return OwnerOf(columns, at); },
        [&] { return as_graph ? graph->Launch() : issue(); });
  }
  // Five runs have doubled it, and the capture has not.
  EXPECT_EQ(Get(sum), Words{std::bit_cast<uint32_t>(32.0F)});
}

TEST_F(NcclTest, APeerThatNeverJoinsEndsTheWait) {
  ASSERT_OK(Start({.ranks = 2}));
  if (rank() == 1) return;
  EXPECT_THAT(Join(kBrief),
              FailsWith(absl::StatusCode::kDeadlineExceeded, "--join-timeout"));
}

TEST_F(NcclTest, TwoRanksOnOneGpuAreToldWhatToChange) {
  ASSERT_OK(Start({.ranks = 2, .all_on_one_gpu = true}));
  EXPECT_THAT(Join().ToString(), ::testing::HasSubstr("a GPU of its own"));
}

TEST_F(NcclTest, AFrozenPeerIsNamedAndTheGraphThatWaitsForItEnds) {
  ASSERT_OK(Form({.ranks = 2, .step_timeout = milliseconds(1000)}));
  ASSERT_OK_AND_ASSIGN(const auto graph, LaunchAloneInAGraph());
  EXPECT_THAT(Finish(), FailsWith(absl::StatusCode::kDeadlineExceeded,
                                  "rank 1 did not answer rank 0"));
}

TEST_F(NcclTest, TheWatchdogEndsAWaitThatHasNoDeadline) {
  ASSERT_OK(Form({.ranks = 2, .step_timeout = milliseconds(1000)}));
  ASSERT_OK_AND_ASSIGN(const auto graph, LaunchAloneInAGraph());
  ASSERT_OK_AND_ASSIGN(const auto event, stream().NewEvent());
  ASSERT_OK(event->Record());
  EXPECT_OK(event->Wait());
  // It has been reached, but the data before it is wrong.
  EXPECT_THAT(group().Await(*event),
              FailsWith(absl::StatusCode::kUnavailable, "rank 1 did not"));
}

TEST_F(NcclTest, AnAbortReachesThePeersAndAGraphThatIsKeptEndsTheProcess) {
  ASSERT_OK(Start({.ranks = 2}));
  ASSERT_OK(Join(kPatient, rank() == 1 ? kBrief : kLong));
  ASSERT_OK_AND_ASSIGN(const auto graph, CaptureAGather());
  std::vector<int32_t> nothing;
  ASSERT_OK(group().Broadcast(nothing));
  if (rank() == 1) {
    group().Abort(absl::InternalError("the reason"));
    group().Close();
    FAIL() << "NCCL's abort has ended while a graph lives";
  }
  ASSERT_OK(graph->Launch());
  EXPECT_THAT(Finish(),
              FailsWith(absl::StatusCode::kUnavailable, "the reason"));
  EXPECT_EQ(AwaitLoss(1), W_EXITCODE(EXIT_FAILURE, 0));
}

}  // namespace
}  // namespace lockstep::ops
