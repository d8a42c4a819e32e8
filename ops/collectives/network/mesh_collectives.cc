// The one NetworkCommunicator: its collectives, as rounds of a Mesh.

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/collectives/network/mesh.h"
#include "ops/collectives/network/network.h"

namespace lockstep::ops {
namespace {

// Gathers have purposes that are not negative, and reductions their size
// negated.
constexpr int64_t kBroadcastPurpose = std::numeric_limits<int64_t>::min();
constexpr int64_t kParcelWords = Parcel::kCapacity / sizeof(int32_t);

// A collective takes one trip across the network for each parcel's worth of
// its matrix, since every rank sends to every other directly.
class MeshCollectives final : public Mesh {
 public:
  using Mesh::Mesh;

  absl::Status GatherColumns(const Handle& /*handle*/, const Partition& columns,
                             const View& matrix) override {
    CHECK(columns.ranks() == size() && columns.total() == matrix.size(1));
    return Gather(matrix,
                  [&](int owner, int64_t /*row*/) { return columns[owner]; });
  }

  absl::Status GatherRows(const Handle& /*handle*/, const Partition& key_owners,
                          const ConstView& keys, const View& matrix) override {
    return Gather(matrix, [&](int owner, int64_t row) {
      const bool owns = key_owners[owner].contains(*keys.data<int32_t>(row));
      return Range{0, owns ? matrix.size(1) : 0};
    });
  }

  absl::Status AllReduce(const Handle& /*handle*/,
                         const View& matrix) override {
    CHECK(matrix.dtype() == DType::kF32 && matrix.geometry().IsDenseFrom(0));
    const int64_t total = matrix.size(0) * matrix.size(1);
    for (int64_t start = 0; start < total; start += kParcelWords) {
      RETURN_IF_ERROR(Health());
      float* const sums = matrix.data<float>() + start;
      const int64_t count = std::min(kParcelWords, total - start);
      const int64_t bytes = count * SizeOf(DType::kF32);
      std::memcpy(outgoing().bytes.data(), sums, bytes);
      RETURN_IF_ERROR(Round(-total, bytes, [&](int from, const Parcel& parcel) {
        const auto* terms = reinterpret_cast<const float*>(parcel.bytes.data());
        if (from == 0) {
          std::copy_n(terms, count, sums);
        } else {
          std::transform(sums, sums + count, terms, sums, std::plus());
        }
      }));
    }
    return absl::OkStatus();
  }

  // The others send empty parcels, by which rank 0 knows that they keep up.
  absl::Status Broadcast(std::vector<int32_t>& words) override {
    for (int64_t start = 0; start == 0 || start < std::ssize(words);
         start += kParcelWords) {
      RETURN_IF_ERROR(Health());
      const auto piece = [&] {
        return std::as_writable_bytes(std::span(words).subspan(
            start, std::min(kParcelWords, std::ssize(words) - start)));
      };
      const auto sent = rank() == 0 ? piece() : std::span<std::byte>();
      std::ranges::copy(sent, outgoing().bytes.begin());
      outgoing().words = std::ssize(words);
      RETURN_IF_ERROR(Round(kBroadcastPurpose, std::ssize(sent),
                            [&](int from, const Parcel& parcel) {
                              if (from != 0 || rank() == 0) return;
                              if (start == 0) words.resize(parcel.words);
                              std::copy_n(parcel.bytes.begin(), piece().size(),
                                          piece().begin());
                            }));
    }
    return absl::OkStatus();
  }

 private:
  // Calls `visit` with each run of `matrix` that lies in both `columns_of(row)`
  // and `window`, which counts bytes in row-major order.
  static void ForEachRun(const View& matrix, Range window,
                         absl::FunctionRef<Range(int64_t)> columns_of,
                         absl::FunctionRef<void(std::byte*, int64_t)> visit) {
    const int64_t element = SizeOf(matrix.dtype());
    const int64_t width = matrix.size(1) * element;
    for (int64_t row = window.begin / width; row * width < window.end; ++row) {
      const Range run = Intersect(columns_of(row).Scaled(element),
                                  window.Shifted(-row * width));
      if (run.size() == 0) continue;
      visit(matrix.bytes() + row * matrix.stride(0) * element + run.begin,
            run.size());
    }
  }

  // `columns_of(owner, row)` is the part of that row which that rank has.
  absl::Status Gather(const View& matrix,
                      absl::FunctionRef<Range(int, int64_t)> columns_of) {
    const int64_t width = matrix.size(1) * SizeOf(matrix.dtype());
    const int64_t total = matrix.size(0) * width;
    for (int64_t start = 0; start < total; start += Parcel::kCapacity) {
      RETURN_IF_ERROR(Health());
      const Range window = {start, std::min(start + Parcel::kCapacity, total)};
      int64_t packed = 0;
      ForEachRun(
          matrix, window, [&](int64_t row) { return columns_of(rank(), row); },
          [&](const std::byte* run, int64_t bytes) {
            std::memcpy(outgoing().bytes.data() + packed, run, bytes);
            packed += bytes;
          });
      const auto unpack = [&](int from, const Parcel& parcel) {
        if (from == rank()) return;
        const std::byte* next = parcel.bytes.data();
        ForEachRun(
            matrix, window, [&](int64_t row) { return columns_of(from, row); },
            [&](std::byte* run, int64_t bytes) {
              std::memcpy(run, next, bytes);
              next += bytes;
            });
      };
      RETURN_IF_ERROR(Round(matrix.size(0) << 32 | width, packed, unpack));
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<NetworkCommunicator>>
NetworkCommunicator::Listen(const std::string& address, int rank, int size,
                            std::chrono::milliseconds timeout) {
  if (rank < 0 || rank >= size) {
    return Invalid("rank %d cannot join a group of %d", rank, size);
  }
  auto communicator = std::make_unique<MeshCollectives>(rank, size, timeout);
  RETURN_IF_ERROR(WithContext(
      communicator->Open(address),
      absl::StrFormat("rank %d cannot listen on %s", rank, address)));
  return communicator;
}

}  // namespace lockstep::ops
