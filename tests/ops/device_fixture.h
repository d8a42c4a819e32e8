#ifndef LOCKSTEP_TESTS_OPS_DEVICE_FIXTURE_H_
#define LOCKSTEP_TESTS_OPS_DEVICE_FIXTURE_H_

#include <deque>
#include <functional>
#include <initializer_list>
#include <memory>
#include <ostream>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "ops/device.h"
#include "ops/handle.h"
#include "tests/ops/host_tensor.h"

namespace lockstep::ops {

// A device, and the slot that is tested on it.
struct Target {
  std::string_view name;  // Ends the name of each test.
  DeviceType device = DeviceType::kCpu;
  Config config;
};

void PrintTo(const Target& target, std::ostream* out);

// The default slots: "cpu", and "cuda" if its operators are linked in.
std::vector<Target> TunedTargets();
// "cuda" alone, or nothing.
std::vector<Target> GpuTargets();
// The default slots and "reference", for suites that do their own maths.
std::vector<Target> AllTargets();

// Runs a test on each target. It is skipped where the device is absent.
class DeviceTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Device& device() const { return *device_; }
  static DeviceType device_type() { return GetParam().device; }
  static bool on_gpu() { return device_type() == DeviceType::kCuda; }
  static const Config& config() { return GetParam().config; }
  // On the CPU its stream has three threads.
  Handle handle() const { return {.stream = stream_.get()}; }

  // A copy on the device, which lives as long as the test.
  View Put(const HostTensor& tensor);
  // Likewise a tensor whose bytes are 0xFF: NaN, or -1.
  View Fresh(const Geometry& geometry) { return Put(HostTensor(geometry)); }
  View Fresh(std::initializer_list<int64_t> shape) {
    return Put(HostTensor(shape));
  }

  // Waits for the stream, and gives a dense copy of a view that may have gaps.
  HostTensor Get(const ConstView& view);
  // Gives a dense view the bytes of `tensor`.
  void Overwrite(const View& view, const HostTensor& tensor);

  // Runs `issue`, and gives a function that runs it again: on a GPU, as a
  // graph.
  std::function<absl::Status()> Record(
      const std::function<absl::Status(const Handle&)>& issue);

 private:
  Device* device_ = nullptr;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Workspace> graph_workspace_;
  std::deque<HostTensor> on_heap_;
  std::vector<Tensor> on_gpu_;
};

}  // namespace lockstep::ops

// `Suite` derives from DeviceTest, and `targets` is one of the lists above.
#define LOCKSTEP_TEST_ON(Suite, targets)                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(targets), \
                           ::testing::PrintToStringParamName())

#endif  // LOCKSTEP_TESTS_OPS_DEVICE_FIXTURE_H_
