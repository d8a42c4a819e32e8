#include <atomic>
#include <thread>

#include "ops/base/gemm.h"
#include "ops/native/cpu/thread_pool.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {

// Writes its slot's number, and counts its instances.
class Probe : public OperatorBase<Probe, View> {
 public:
  static constexpr std::string_view kName = "Probe";
  static inline std::atomic<int> created = 0;
  static inline std::atomic<int> alive = 0;

  Probe() {
    ++created;
    ++alive;
  }
  ~Probe() override { --alive; }

  static absl::Status Check(const View& /*out*/) { return absl::OkStatus(); }
};

template <int Index>
class Operator<Probe, DeviceType::kCpu, Index> final : public Probe {
 public:
  explicit Operator(const View& out) : last_(out.size(0) - 1) {}

 private:
  absl::Status Run(const Handle& /*handle*/, const View& out) override {
    *out.data<float>(last_) = Index;
    return absl::OkStatus();
  }

  int64_t last_;
};

LOCKSTEP_REGISTER_OPERATOR(Probe, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Probe, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(Probe, kCpu, 5);

namespace {

using ::lockstep::testing::FailsWith;
constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;

TEST(DispatchTest, RunsTheNamedSlotOrElseTheTunedOne) {
  HostTensor out({1});
  ASSERT_OK(Probe::Call(out.view()));
  EXPECT_EQ(*out.view().data<float>(), kTunedSlot);
  ASSERT_OK(Probe::Call({}, {5}, out.view()));
  EXPECT_EQ(*out.view().data<float>(), 5);

  EXPECT_EQ(Probe::ActiveImplementationIndices(DeviceType::kCpu),
            (std::vector{0, 1, 5}));
  for (const int missing : {-1, 8, 32}) {
    EXPECT_THAT(Probe::Call({}, {missing}, out.view()),
                FailsWith(kInvalid, "Probe: there is no implementation"));
  }
}

TEST(DispatchTest, CachesInstancesByGeometryAndThread) {
  Probe::ClearCache();
  Probe::created = 0;
  ASSERT_OK(Probe::Call(HostTensor({3}).view()));
  ASSERT_OK(Probe::Call(HostTensor({3}).view()));
  EXPECT_EQ(Probe::created, 1);
  ASSERT_OK(Probe::Call(HostTensor({4}).view()));
  EXPECT_EQ(Probe::created, 2);
  std::jthread([] { EXPECT_OK(Probe::Call(HostTensor({3}).view())); }).join();
  EXPECT_EQ(Probe::created, 3);

  std::jthread(Probe::ClearCache).join();
  ASSERT_OK(Probe::Call(HostTensor({3}).view()));
  EXPECT_EQ(Probe::created, 4);
  EXPECT_EQ(Probe::alive, 1);
}

TEST(DispatchTest, TheCacheIsBoundedAndKeepsWhatIsInUse) {
  Probe::ClearCache();
  Probe::created = 0;
  for (int64_t size = 2; size <= 500; ++size) {
    ASSERT_OK(Probe::Call(HostTensor({1}).view()));
    ASSERT_OK(Probe::Call(HostTensor({size}).view()));
  }
  EXPECT_EQ(Probe::created, 500);
  EXPECT_EQ(Probe::alive, InstanceCache::kCapacity);
}

TEST(DispatchTest, ABrokenContractNamesTheOperatorAndTheArgument) {
  HostTensor a({2, 3});
  HostTensor b({1, 3, 32});
  EXPECT_THAT(Gemm::Call(a.view(), b.view(), HostTensor({5, 4}).view()),
              FailsWith(kInvalid,
                        "Gemm: `out` has the wrong shape: it is f32[5, 4], but "
                        "must be f32[2, *]"));
  EXPECT_THAT(Gemm::Call(a.view(), b.view(), HostTensor({2, 33}).view()),
              FailsWith(kInvalid, "it is f32[1, 3, 32], but must be f32[2, 3"));

  Geometry out(DType::kF32, {2, 4}, DeviceType::kCuda);
  EXPECT_THAT(Gemm::Call(a.view(), b.view(), View(nullptr, out)),
              FailsWith(kInvalid, "`out` is on the wrong device"));
  out.device = DeviceType::kCpu;
  out.strides = {1, 2};
  EXPECT_THAT(Gemm::Call(a.view(), b.view(), View(nullptr, out)),
              FailsWith(kInvalid, "last stride of 1"));
}

TEST(ThreadPoolTest, RunsEachTaskOnceEvenAfterItsThreadsHaveSlept) {
  cpu::ThreadPool pool(5);
  for (int round = 0; round < 3000; ++round) {
    if (round % 500 == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
    }
    std::vector<int> runs(round % 17);
    std::array<std::atomic<bool>, 5> busy = {};
    pool.Run(std::ssize(runs), [&](int64_t index, int thread) {
      EXPECT_FALSE(busy.at(thread).exchange(true));
      ++runs[index];
      busy[thread] = false;
    });
    ASSERT_THAT(runs, ::testing::Each(1));
  }
}

}  // namespace
}  // namespace lockstep::ops
