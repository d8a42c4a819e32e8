#include "tests/ops/device_fixture.h"

#include <cstring>
#include <span>
#include <utility>

#include "ops/base/pack_weights.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

// How many elements lie before the `index`th, in row-major order.
int64_t OffsetOf(const Geometry& geometry, int64_t index) {
  int64_t offset = 0;
  for (int dim = geometry.rank - 1; dim >= 0; --dim) {
    offset += index % geometry.shape[dim] * geometry.strides[dim];
    index /= geometry.shape[dim];
  }
  return offset;
}

}  // namespace

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

std::vector<Target> TunedTargets() {
  std::vector<Target> targets = {{"cpu", DeviceType::kCpu, {}}};
  if (!PackWeights::ActiveImplementationIndices(DeviceType::kCuda).empty()) {
    targets.push_back({"cuda", DeviceType::kCuda, {}});
  }
  return targets;
}

std::vector<Target> GpuTargets() {
  std::vector<Target> targets = TunedTargets();
  std::erase_if(targets, [](const Target& target) {
    return target.device != DeviceType::kCuda;
  });
  return targets;
}

std::vector<Target> AllTargets() {
  std::vector<Target> targets = TunedTargets();
  targets.push_back({"reference", DeviceType::kCpu, kReference});
  return targets;
}

void DeviceTest::SetUp() {
  const absl::StatusOr<Device*> found = FindDevice(Name(device_type()));
  if (on_gpu() && absl::IsFailedPrecondition(found.status())) {
    GTEST_SKIP() << found.status().message();
  }
  ASSERT_OK(found);
  device_ = *found;
  ASSERT_OK_AND_ASSIGN(stream_, device_->NewStream(3));
  graph_workspace_ = std::make_unique<Workspace>(*device_);
}

void DeviceTest::TearDown() {
  if (stream_ != nullptr) {
    EXPECT_OK(stream_->Synchronize());
  }
}

View DeviceTest::Put(const HostTensor& tensor) {
  Geometry geometry = tensor.geometry();
  geometry.device = device_type();
  if (!on_gpu()) return on_heap_.emplace_back(tensor).view();

  on_gpu_.push_back(
      Tensor::Allocate(*device_, geometry, MemoryUse::kDense).value());
  const View view = on_gpu_.back().view();
  Overwrite(view, tensor);
  return view;
}

void DeviceTest::Overwrite(const View& view, const HostTensor& tensor) {
  EXPECT_OK(stream_->CopyToDevice(tensor.bytes(), view));
  EXPECT_OK(stream_->Synchronize());
}

std::function<absl::Status()> DeviceTest::Record(
    const std::function<absl::Status(const Handle&)>& issue) {
  auto run = [this, issue] {
    return issue({stream_.get(), graph_workspace_.get()});
  };
  // A capture may not allocate, so this run reserves the scratch memory.
  EXPECT_OK(run());
  if (!on_gpu()) return run;
  const std::shared_ptr<Graph> graph = stream_->Capture(run).value();
  return [graph] { return graph->Launch(); };
}

HostTensor DeviceTest::Get(const ConstView& view) {
  const Geometry& geometry = view.geometry();
  HostTensor dense(
      Geometry(view.dtype(), std::span(geometry.shape).first(view.rank())));
  const int64_t count = geometry.elements();
  if (count == 0) return dense;

  const Geometry with_gaps(view.dtype(), {OffsetOf(geometry, count - 1) + 1},
                           view.device());
  std::vector<std::byte> bytes(with_gaps.bytes());
  EXPECT_OK(stream_->CopyToHost({view.bytes(), with_gaps}, bytes));
  EXPECT_OK(stream_->Synchronize());
  const int64_t size = SizeOf(view.dtype());
  const int64_t width = view.size(view.rank() - 1);
  for (int64_t i = 0; i < count; i += width) {
    std::memcpy(dense.view().bytes() + i * size,
                &bytes[OffsetOf(geometry, i) * size], width * size);
  }
  return dense;
}

}  // namespace lockstep::ops
