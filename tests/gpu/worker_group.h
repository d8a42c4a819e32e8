#ifndef LOCKSTEP_TESTS_GPU_WORKER_GROUP_H_
#define LOCKSTEP_TESTS_GPU_WORKER_GROUP_H_

#include <deque>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "tests/gpu/process.h"

namespace lockstep::testing {

// The flags that put the model in `folder` on `ranks` ranks. They take turns
// over this program's --gpu_count GPUs, or use the CPU if that is 0. A folder
// with a config alone gets random weights.
Words PlacementFlags(const std::filesystem::path& folder, int ranks);

bool HasWeights(const std::filesystem::path& folder);
bool RanksUseGpus();
bool RanksShareAGpu(int ranks);

// What a worker answered to one request.
struct Answer {
  std::vector<TokenId> tokens;
  std::vector<std::vector<float>> logits;  // A row for each token.
  int cached_tokens = 0;
};

// A replica of `lockstep worker` processes that serves, with no router.
class WorkerGroup {
 public:
  // `flags` follow PlacementFlags(), and so override them.
  static absl::StatusOr<std::unique_ptr<WorkerGroup>> Start(
      const std::filesystem::path& folder, int ranks, const Words& flags);

  const std::string& address() const { return address_; }
  Process& rank(int index) { return ranks_[index]; }

  // Sends all the requests before it reads an answer, so they may share steps.
  absl::StatusOr<std::vector<Answer>> RunTogether(
      std::span<const EngineRequest> requests) const;
  absl::StatusOr<Answer> Run(const EngineRequest& request) const;

 private:
  const std::string address_ = NewAddress();
  std::deque<Process> ranks_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_GPU_WORKER_GROUP_H_
