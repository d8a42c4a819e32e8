#include "ops/native/cuda/nccl_communicator.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/native/cuda/kernels/gather.h"
#include "ops/native/cuda/nccl_connection.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);

// ncclAllGather wants equal counts. So every rank sends as many columns as the
// widest shard has: a window of the matrix that holds its own.
class Windows {
 public:
  explicit Windows(const Partition& columns) : columns_(columns) {
    for (int rank = 0; rank < columns.ranks(); ++rank) {
      width_ = std::max(width_, columns[rank].size());
    }
  }

  int64_t width() const { return width_; }
  int64_t begin(int rank) const {
    return std::min(columns_[rank].begin, columns_.total() - width_);
  }
  bool AreTheShards() const {
    return width_ * columns_.ranks() == columns_.total();
  }

 private:
  const Partition& columns_;
  int64_t width_ = 0;
};

absl::StatusOr<cudaStream_t> StreamFor(const Handle& handle,
                                       const View& matrix) {
  // NCCL launches from a thread of its own, whose default stream is another.
  CHECK(handle.stream != nullptr);
  CHECK(matrix.device() == DeviceType::kCuda && matrix.rank() == 2 &&
        SizeOf(matrix.dtype()) == kWordBytes && matrix.stride(1) == 1);
  return StreamOf(handle);
}

absl::StatusOr<uint32_t*> ReserveWords(const Handle& handle, int64_t words) {
  ASSIGN_OR_RETURN(std::byte* const bytes,
                   ReserveBytes(handle, words * kWordBytes));
  return reinterpret_cast<uint32_t*>(bytes);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const NcclLibrary& nccl, int gpu,
                   std::shared_ptr<HostCommunicator> host,
                   const DeviceGroupSpec& spec)
      : host_(std::move(host)),
        connection_(nccl, gpu, *host_, spec.join_timeout, spec.close_timeout) {}

  // Running a collective here shows a broken link before the group serves.
  absl::Status Join(Device& device, std::string_view id) {
    ASSIGN_OR_RETURN(greeting_,
                     Tensor::Allocate(device, {DType::kI32, {1, size()}},
                                      MemoryUse::kDense));
    ASSIGN_OR_RETURN(greeting_stream_, device.NewStream(1));
    ASSIGN_OR_RETURN(const auto greeted, greeting_stream_->NewEvent());
    RETURN_IF_ERROR(connection_.Join(id));
    RETURN_IF_ERROR(GatherColumns({.stream = greeting_stream_.get()},
                                  Partition::Even(size(), size()),
                                  greeting_.view()));
    RETURN_IF_ERROR(greeted->Record());
    RETURN_IF_ERROR(Await(*greeted));
    connection_.Joined();
    return absl::OkStatus();
  }

  int rank() const override { return host_->rank(); }
  int size() const override { return host_->size(); }

  absl::Status GatherColumns(const Handle& handle, const Partition& columns,
                             const View& matrix) override {
    CHECK(columns.ranks() == size() && columns.total() == matrix.size(1));
    if (matrix.geometry().elements() == 0) return Health();
    ASSIGN_OR_RETURN(cudaStream_t stream, StreamFor(handle, matrix));
    const Windows windows(columns);
    const int64_t rows = matrix.size(0);
    const int64_t block = rows * windows.width();
    const uint32_t* own = matrix.data<uint32_t>(0, windows.begin(rank()));
    if (rows == 1 && windows.AreTheShards()) {
      return connection_.AllGather(own, matrix.bytes(), block, stream);
    }

    ASSIGN_OR_RETURN(uint32_t* const all, ReserveWords(handle, size() * block));
    if (rows > 1) {
      uint32_t* const packed = all + rank() * block;
      RETURN_IF_ERROR(Copy({own, packed, windows.width()},
                           {rows, matrix.stride(0), windows.width()}, stream));
      own = packed;
    }
    RETURN_IF_ERROR(connection_.AllGather(own, all, block, stream));

    strips_.clear();
    for (int peer = 0; peer < size(); ++peer) {
      const Range shard = columns[peer];
      if (peer == rank() || shard.size() == 0) continue;
      strips_.push_back({all + peer * block + shard.begin - windows.begin(peer),
                         matrix.data<uint32_t>(0, shard.begin), shard.size()});
    }
    return LOCKSTEP_CUDA_CALL(
        CopyStrips, strips_, {rows, windows.width(), matrix.stride(0)}, stream);
  }

  // The host does not know the keys. Ranks clear the rows of the others, and
  // add all as integers, which leaves every bit as its owner had it.
  absl::Status GatherRows(const Handle& handle, const Partition& key_owners,
                          const ConstView& keys, const View& matrix) override {
    CHECK(key_owners.ranks() == size() && keys.size(0) == matrix.size(0));
    if (matrix.geometry().elements() == 0) return Health();
    ASSIGN_OR_RETURN(cudaStream_t stream, StreamFor(handle, matrix));
    const int64_t rows = matrix.size(0);
    const int64_t width = matrix.size(1);
    uint32_t* const words = matrix.data<uint32_t>();
    const Range own = key_owners[rank()];
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(ClearForeignRows,
                                       {.matrix = words,
                                        .keys = keys.data<int32_t>(),
                                        .rows = rows,
                                        .width = width,
                                        .stride = matrix.stride(0),
                                        .key_stride = keys.stride(0),
                                        .own_begin = own.begin,
                                        .own_end = own.end},
                                       stream));
    if (rows == 1 || matrix.stride(0) == width) {
      return connection_.Sum(words, rows * width, ncclUint32, stream);
    }
    ASSIGN_OR_RETURN(uint32_t* const dense, ReserveWords(handle, rows * width));
    RETURN_IF_ERROR(
        Copy({words, dense, width}, {rows, matrix.stride(0), width}, stream));
    RETURN_IF_ERROR(connection_.Sum(dense, rows * width, ncclUint32, stream));
    return Copy({dense, words, width}, {rows, width, matrix.stride(0)}, stream);
  }

  absl::Status AllReduce(const Handle& handle, const View& matrix) override {
    CHECK(matrix.dtype() == DType::kF32 && matrix.geometry().IsDenseFrom(0));
    const int64_t count = matrix.geometry().elements();
    if (count == 0) return Health();
    ASSIGN_OR_RETURN(cudaStream_t stream, StreamFor(handle, matrix));
    return connection_.Sum(matrix.bytes(), count, ncclFloat32, stream);
  }

  absl::Status Broadcast(std::vector<int32_t>& words) override {
    connection_.FeedWatchdog();
    absl::Status status = host_->Broadcast(words);
    connection_.FeedWatchdog();
    return status;
  }

  absl::Status Await(Event& event) override { return connection_.Await(event); }

  void Close() override {
    // Leaving fails the group, so a healthy one first waits for all its ranks.
    std::vector<int32_t> nothing;
    Broadcast(nothing).IgnoreError();
    connection_.Close();
  }

  void Abort(const absl::Status& reason) override { host_->Abort(reason); }
  absl::Status Health() const override { return host_->Health(); }

 private:
  static absl::Status Copy(const Strip& strip, const StripRows& rows,
                           cudaStream_t stream) {
    return LOCKSTEP_CUDA_CALL(CopyStrips, {&strip, 1}, rows, stream);
  }

  const std::shared_ptr<HostCommunicator> host_;
  std::vector<Strip> strips_;  // Kept, so that a step allocates nothing.
  // Freeing these would wait for a collective that hangs, so they outlive the
  // connection.
  Tensor greeting_;
  std::unique_ptr<Stream> greeting_stream_;
  NcclConnection connection_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> FormNcclGroup(
    Device& device, int gpu, const std::shared_ptr<HostCommunicator>& host,
    const DeviceGroupSpec& spec) {
  const auto fail = [&](const absl::Status& reason) {
    host->Abort(WithContext(reason, absl::StrFormat("rank %d", host->rank())));
    return reason;
  };
  const absl::StatusOr<const NcclLibrary*> nccl = NcclLibrary::Open();
  if (!nccl.ok()) return fail(nccl.status());
  auto group = std::make_shared<NcclCommunicator>(**nccl, gpu, host, spec);
  const absl::Status joined = group->Join(device, spec.id);
  if (!joined.ok()) return fail(joined);
  return group;
}

}  // namespace lockstep::ops::cuda
