#include "models/parameter_set.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>
#include <utility>

#include "core/status_macros.h"
#include "models/checkpoint/slice_reader.h"
#include "models/staging_buffers.h"
#include "ops/base/pack_weights.h"
#include "ops/layouts.h"

namespace lockstep {
namespace {

constexpr int64_t kAlignment = 256;
// A matrix is read in pieces that stay in the L2 cache until they are packed.
constexpr int64_t kPieceBytes = int64_t{512} << 10;
// Or in pieces large enough to keep the bus to a device busy.
constexpr int64_t kCopiedPieceBytes = int64_t{4} << 20;
// More would pin memory, and fill that bus no further.
constexpr int kMaxCopyingThreads = 8;
// Threads take this much at a time, so they seldom fault on one huge page.
constexpr int64_t kJobBytes = int64_t{16} << 20;

int64_t CountOutputs(const std::vector<WeightSlice>& slices) {
  int64_t count = 0;
  for (const WeightSlice& slice : slices) count += slice.outputs.size();
  return count;
}

}  // namespace

std::vector<ops::Range> ParameterSet::Parameter::CutIntoPanels(
    ops::Range outputs, int64_t staged_bytes) const {
  const int64_t panel_bytes =
      ops::kPanelWidth * inputs.size() * SizeOf(staged_dtype);
  const int64_t step =
      std::max<int64_t>(staged_bytes / panel_bytes, 1) * ops::kPanelWidth;
  std::vector<ops::Range> parts;
  for (int64_t first = outputs.begin; first < outputs.end; first += step) {
    parts.push_back({first, std::min(first + step, outputs.end)});
  }
  return parts;
}

// One thread's means of moving parameters from their source to the device.
class ParameterSet::Loader {
 public:
  Loader(ops::Device& device, ops::Stream& stream, std::byte* memory)
      : stream_(stream),
        piece_bytes_(device.asynchronous() ? kCopiedPieceBytes : kPieceBytes),
        staging_(device, stream),
        unpacked_(device),
        memory_(memory) {}

  absl::Status Load(const Parameter& parameter, ops::Range outputs) {
    const ops::View target(memory_ + parameter.offset, parameter.geometry);
    if (parameter.slices.empty()) {
      ASSIGN_OR_RETURN(const std::span<std::byte> host,
                       staging_.Next(std::ssize(parameter.constant)));
      std::ranges::copy(parameter.constant, host.begin());
      return stream_.CopyToDevice(host, target);
    }
    if (!parameter.is_matrix) {
      ASSIGN_OR_RETURN(const ops::View host, ReadOutputs(parameter, outputs));
      if (parameter.map) {
        for (float& value : std::span(host.data<float>(), outputs.size())) {
          value = parameter.map(value);
        }
      }
      return Upload(host, target);
    }
    for (const ops::Range piece :
         parameter.CutIntoPanels(outputs, piece_bytes_)) {
      ASSIGN_OR_RETURN(const ops::View host, ReadOutputs(parameter, piece));
      RETURN_IF_ERROR(Pack(
          host,
          target.Rows({piece.begin / ops::kPanelWidth,
                       ops::DivideRoundingUp(piece.end, ops::kPanelWidth)})));
    }
    return absl::OkStatus();
  }

 private:
  // Stages rows that may come from several slices.
  absl::StatusOr<ops::View> ReadOutputs(const Parameter& parameter,
                                        ops::Range wanted) {
    const ops::Geometry geometry(parameter.staged_dtype,
                                 {wanted.size(), parameter.inputs.size()});
    ASSIGN_OR_RETURN(const std::span<std::byte> host,
                     staging_.Next(geometry.bytes()));
    const ops::View rows(host.data(), geometry);
    ops::Range place;
    for (size_t i = 0; i < parameter.slices.size(); ++i) {
      const WeightSlice& slice = parameter.slices[i];
      place = {place.end, place.end + slice.outputs.size()};
      const ops::Range part = Intersect(place, wanted);
      if (part.size() == 0) continue;
      const StoredTensor& tensor = *parameter.stored[i];
      const MatrixIndex first = {slice.outputs.begin + part.begin - place.begin,
                                 parameter.inputs.begin};
      const ops::View out = rows.Rows(part.Shifted(-wanted.begin));
      RETURN_IF_ERROR(
          slice.transposed
              ? reader_.ReadTransposed(tensor, slice.stored_outputs, first, out)
              : reader_.Read(tensor, parameter.stored_inputs, first, out));
    }
    return rows;
  }

  absl::Status Pack(const ops::View& host, const ops::View& panels) {
    ops::View rows = host;
    if (panels.device() != host.device()) {
      ops::Geometry geometry = host.geometry();
      geometry.device = panels.device();
      ASSIGN_OR_RETURN(std::byte* const memory,
                       unpacked_.Reserve(geometry.bytes()));
      rows = ops::View(memory, geometry);
      RETURN_IF_ERROR(Upload(host, rows));
    }
    return ops::PackWeights::Call({.stream = &stream_}, {}, rows, panels);
  }

  absl::Status Upload(const ops::View& host, const ops::View& to) {
    return stream_.CopyToDevice(
        std::span(host.bytes(), host.geometry().bytes()), to);
  }

  ops::Stream& stream_;
  const int64_t piece_bytes_;
  StagingBuffers staging_;
  ops::Workspace unpacked_;
  std::byte* const memory_;
  SliceReader reader_;
};

const ops::ConstView& ParameterSet::Matrix(std::vector<WeightSlice> slices,
                                           int64_t stored_inputs,
                                           ops::Range inputs, int64_t max_rows,
                                           Quantization quantization) {
  CHECK(!slices.empty() && inputs.size() > 0 && inputs.end <= stored_inputs);
  parameters_.push_back({.slices = std::move(slices),
                         .stored_inputs = stored_inputs,
                         .inputs = inputs,
                         .max_rows = max_rows,
                         .is_matrix = true,
                         .quantization = quantization});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::MatrixStack(int64_t count,
                                                StackLayout layout,
                                                int64_t stored_inputs,
                                                ops::Range inputs,
                                                Quantization quantization) {
  CHECK(count > 0 && inputs.size() > 0 && inputs.end <= stored_inputs);
  parameters_.push_back({.stored_inputs = stored_inputs,
                         .inputs = inputs,
                         .quantization = quantization,
                         .stack_size = count,
                         .stack_layout = std::move(layout)});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::Vector(std::vector<WeightSlice> slices,
                                           std::function<float(float)> map) {
  CHECK(!slices.empty());
  parameters_.push_back({.slices = std::move(slices), .map = std::move(map)});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::Ordinals(int64_t count) {
  std::vector<int32_t> ordinals(count);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  return Constant(ordinals);
}

const ops::ConstView& ParameterSet::AddConstant(
    ops::DType dtype, std::span<const std::byte> bytes) {
  parameters_.push_back(
      {.constant = {bytes.begin(), bytes.end()},
       .geometry = {dtype, {std::ssize(bytes) / SizeOf(dtype)}}});
  return parameters_.back().view;
}

absl::Status ParameterSet::BindOne(const WeightSource& source,
                                   ops::DeviceType device,
                                   Parameter& parameter) {
  for (const WeightSlice& slice : parameter.slices) {
    std::vector<int64_t> shape = {slice.stored_outputs};
    if (parameter.is_matrix) {
      shape.insert(slice.transposed ? shape.begin() : shape.end(),
                   parameter.stored_inputs);
    }
    if (!slice.stored_shape.empty()) shape = slice.stored_shape;
    ASSIGN_OR_RETURN(parameter.stored.emplace_back(),
                     source.Open(slice.tensor, shape));
  }
  const int64_t outputs = CountOutputs(parameter.slices);
  if (!parameter.is_matrix) {
    parameter.geometry = {ops::DType::kF32, {outputs}};
    return absl::OkStatus();
  }
  // f32 holds any mixture exactly.
  ops::DType dtype = parameter.stored.front()->dtype();
  for (const auto& tensor : parameter.stored) {
    if (tensor->dtype() != dtype) dtype = ops::DType::kF32;
  }
  parameter.staged_dtype = dtype;
  parameter.geometry =
      ops::PackedGeometry(parameter.quantization.value_or(dtype), outputs,
                          parameter.inputs.size(), device);
  return absl::OkStatus();
}

absl::Status ParameterSet::BindStack(const WeightSource& source,
                                     ops::DeviceType device, Parameter& stack) {
  stack.stacked.resize(stack.stack_size);
  ops::Geometry each;
  for (int64_t i = 0; i < stack.stack_size; ++i) {
    Parameter& matrix = stack.stacked[i];
    matrix = {.slices = stack.stack_layout(source, i),
              .stored_inputs = stack.stored_inputs,
              .inputs = stack.inputs,
              .is_matrix = true,
              .quantization = stack.quantization};
    RETURN_IF_ERROR(BindOne(source, device, matrix));
    if (i == 0) each = matrix.geometry;
    CHECK(matrix.geometry.shape == each.shape);
    if (matrix.geometry.dtype != each.dtype) each.dtype = ops::DType::kF32;
  }
  int64_t offset = stack.offset;
  for (Parameter& matrix : stack.stacked) {
    if (!stack.quantization) matrix.staged_dtype = each.dtype;
    matrix.geometry = each;
    matrix.offset = std::exchange(offset, offset + each.bytes());
  }
  stack.geometry = each;
  stack.geometry.shape[0] *= stack.stack_size;
  return absl::OkStatus();
}

absl::Status ParameterSet::Bind(const WeightSource& source,
                                ops::DeviceType device) {
  for (Parameter& parameter : parameters_) {
    parameter.offset = bytes_;
    if (parameter.stack_size > 0) {
      RETURN_IF_ERROR(BindStack(source, device, parameter));
    } else if (!parameter.slices.empty()) {
      RETURN_IF_ERROR(BindOne(source, device, parameter));
    }
    parameter.geometry.device = device;
    bytes_ += ops::RoundUp(parameter.geometry.bytes(), kAlignment);
  }
  return absl::OkStatus();
}

bool ParameterSet::has_weights_narrower_than_f32() const {
  return std::ranges::any_of(parameters_, [](const Parameter& parameter) {
    return SizeOf(parameter.geometry.dtype) < SizeOf(ops::DType::kF32);
  });
}

bool ParameterSet::has_stacks() const {
  return std::ranges::any_of(parameters_, &Parameter::stack_size);
}

std::vector<ops::GemmChooser::Use> ParameterSet::Products() const {
  std::vector<ops::GemmChooser::Use> uses;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.is_matrix || parameter.quantization) continue;
    uses.push_back({{parameter.geometry.dtype, CountOutputs(parameter.slices),
                     parameter.inputs.size()},
                    parameter.max_rows});
  }
  return uses;
}

absl::Status ParameterSet::Load(ops::Device& device, int threads) {
  ASSIGN_OR_RETURN(memory_, device.Allocate(bytes_, ops::MemoryUse::kDense));
  std::vector<std::pair<const Parameter*, ops::Range>> jobs;
  const auto add_jobs = [&jobs](const Parameter& parameter) {
    const ops::Range all = {0, CountOutputs(parameter.slices)};
    for (const ops::Range part : parameter.is_matrix
                                     ? parameter.CutIntoPanels(all, kJobBytes)
                                     : std::vector{all}) {
      jobs.emplace_back(&parameter, part);
    }
  };
  for (Parameter& parameter : parameters_) {
    parameter.view = {memory_.get() + parameter.offset, parameter.geometry};
    if (parameter.stacked.empty()) add_jobs(parameter);
    std::ranges::for_each(parameter.stacked, add_jobs);
  }

  std::atomic<size_t> next_job = 0;
  const auto take_jobs = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto stream, device.NewStream(1));
    Loader loader(device, *stream, memory_.get());
    absl::Status status;
    for (size_t job = next_job++; job < jobs.size() && status.ok();
         job = next_job++) {
      status = loader.Load(*jobs[job].first, jobs[job].second);
    }
    // Even after an error, since the loader's memory is about to go.
    status.Update(stream->Synchronize());
    return status;
  };
  std::vector<absl::Status> results(
      device.asynchronous() ? std::min(threads, kMaxCopyingThreads) : threads);
  std::vector<std::jthread> workers;
  workers.reserve(results.size());
  for (absl::Status& result : results) {
    workers.emplace_back([&] { result = take_jobs(); });
  }
  workers.clear();

  for (Parameter& parameter : parameters_) {
    parameter.stored.clear();
    parameter.stacked = std::vector<Parameter>();
  }
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace lockstep
