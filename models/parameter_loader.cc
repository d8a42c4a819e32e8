#include "models/parameter_loader.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "models/checkpoint/slice_reader.h"
#include "models/staging_buffers.h"
#include "ops/base/pack_weights.h"
#include "ops/layouts.h"

namespace lockstep {
namespace {

// A matrix is read in pieces that stay in the L2 cache until they are packed.
constexpr int64_t kPieceBytes = int64_t{512} << 10;
// Or in pieces large enough to keep the bus to a device busy.
constexpr int64_t kCopiedPieceBytes = int64_t{4} << 20;
// More would pin memory, and fill that bus no further.
constexpr int kMaxCopyingThreads = 8;
// Threads take this much at a time, so they seldom fault on one huge page.
constexpr int64_t kJobBytes = int64_t{16} << 20;

// Cuts `outputs` of a matrix into whole panels of about `staged_bytes`.
std::vector<ops::Range> CutIntoPanels(const Parameter& matrix,
                                      ops::Range outputs,
                                      int64_t staged_bytes) {
  const int64_t panel_bytes =
      ops::kPanelWidth * matrix.inputs.size() * SizeOf(matrix.staged_dtype);
  const int64_t step =
      std::max<int64_t>(staged_bytes / panel_bytes, 1) * ops::kPanelWidth;
  std::vector<ops::Range> parts;
  for (int64_t first = outputs.begin; first < outputs.end; first += step) {
    parts.push_back({first, std::min(first + step, outputs.end)});
  }
  return parts;
}

// One thread's means of moving parameters from their source to the device.
class ParameterLoader {
 public:
  ParameterLoader(ops::Device& device, ops::Stream& stream, std::byte* memory)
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
         CutIntoPanels(parameter, outputs, piece_bytes_)) {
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

}  // namespace

absl::Status LoadParameters(const std::deque<Parameter>& parameters,
                            ops::Device& device, std::byte* memory,
                            int threads) {
  std::vector<std::pair<const Parameter*, ops::Range>> jobs;
  const auto add_jobs = [&jobs](const Parameter& parameter) {
    const ops::Range all = {0, parameter.CountOutputs()};
    for (const ops::Range part : parameter.is_matrix
                                     ? CutIntoPanels(parameter, all, kJobBytes)
                                     : std::vector{all}) {
      jobs.emplace_back(&parameter, part);
    }
  };
  for (const Parameter& parameter : parameters) {
    if (parameter.stacked.empty()) add_jobs(parameter);
    std::ranges::for_each(parameter.stacked, add_jobs);
  }

  std::atomic<size_t> next_job = 0;
  const auto take_jobs = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto stream, device.NewStream(1));
    ParameterLoader loader(device, *stream, memory);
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
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace lockstep
