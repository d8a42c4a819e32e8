#include "tests/gpu/worker_group.h"

#include <cstring>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "worker/rpc/wire.h"

ABSL_FLAG(int, gpu_count, 0, "GPUs for the ranks; 0 puts them on the CPU.");

namespace lockstep::testing {
namespace {

class LogitsReader {
 public:
  LogitsReader(wire::Worker::Stub& stub, const EngineRequest& request) {
    context_.set_deadline(std::chrono::system_clock::now() + kHangGuard);
    wire::LogitsRequest message;
    *message.mutable_request() = ToWire(request);
    stream_ = stub.Logits(&context_, message);
  }

  absl::StatusOr<Answer> ReadToEnd() {
    Answer answer;
    for (wire::LogitsResponse message; stream_->Read(&message);) {
      answer.tokens.push_back(message.token());
      std::vector<float>& row =
          answer.logits.emplace_back(message.logits().size() / sizeof(float));
      std::memcpy(row.data(), message.logits().data(),
                  row.size() * sizeof(float));
      answer.cached_tokens = message.cached_tokens();
    }
    RETURN_IF_ERROR(rpc::FromGrpcStatus(stream_->Finish()));
    return answer;
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<wire::LogitsResponse>> stream_;
};

// NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
// They then talk over sockets.
Words AsAHostOfItsOwn(int rank) {
  return {absl::StrCat("NCCL_HOSTID=rank", rank), "NCCL_NET=Socket",
          "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"};
}

}  // namespace

bool HasWeights(const std::filesystem::path& folder) {
  return exists(folder / "model.safetensors") ||
         exists(folder / "model.safetensors.index.json");
}

bool RanksUseGpus() { return absl::GetFlag(FLAGS_gpu_count) > 0; }

bool RanksShareAGpu(int ranks) {
  return RanksUseGpus() && ranks > absl::GetFlag(FLAGS_gpu_count);
}

Words PlacementFlags(const std::filesystem::path& folder, int ranks) {
  Words flags = {"--model=" + folder.native(), absl::StrCat("--tp=", ranks),
                 RanksUseGpus() ? "--device=cuda" : "--device=cpu"};
  if (!HasWeights(folder)) flags.emplace_back("--random-weights");
  // One rank takes GPU 0 anyway, and may then be moved with --device=cpu.
  if (RanksUseGpus() && ranks > 1) {
    std::vector<int> gpus(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      gpus[rank] = rank % absl::GetFlag(FLAGS_gpu_count);
    }
    flags.push_back("--gpus=" + absl::StrJoin(gpus, ","));
  }
  return flags;
}

absl::StatusOr<std::unique_ptr<WorkerGroup>> WorkerGroup::Start(
    const std::filesystem::path& folder, int ranks, const Words& flags) {
  auto group = std::make_unique<WorkerGroup>();
  const Words placement = PlacementFlags(folder, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    Words words = {"worker", absl::StrCat("--rank=", rank),
                   (rank == 0 ? "--listen=" : "--leader=") + group->address_};
    words.insert(words.end(), placement.begin(), placement.end());
    words.insert(words.end(), flags.begin(), flags.end());
    group->ranks_.emplace_back(std::move(words), RanksShareAGpu(ranks)
                                                     ? AsAHostOfItsOwn(rank)
                                                     : Words());
  }
  // Rank 0 would wait on for a rank that cannot load.
  for (int rank = 1; rank < ranks; ++rank) {
    RETURN_IF_ERROR(group->rank(rank).AwaitLog("joined the group"));
  }
  RETURN_IF_ERROR(group->rank(0).AwaitLog("] ready after "));
  return group;
}

absl::StatusOr<std::vector<Answer>> WorkerGroup::RunTogether(
    std::span<const EngineRequest> requests) const {
  wire::Worker::Stub stub(rpc::MakeChannel(address_));
  std::deque<LogitsReader> readers;
  for (const EngineRequest& request : requests) {
    readers.emplace_back(stub, request);
  }
  std::vector<Answer> answers;
  for (LogitsReader& reader : readers) {
    ASSIGN_OR_RETURN(answers.emplace_back(), reader.ReadToEnd());
  }
  return answers;
}

absl::StatusOr<Answer> WorkerGroup::Run(const EngineRequest& request) const {
  ASSIGN_OR_RETURN(std::vector<Answer> answers, RunTogether({&request, 1}));
  return std::move(answers.front());
}

}  // namespace lockstep::testing
