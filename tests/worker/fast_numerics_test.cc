// What a rank reads and exchanges. tests/e2e checks the logits.

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "models/model_folder.h"
#include "tests/support/status_matchers.h"
#include "worker/shard.h"

namespace lockstep {
namespace {

constexpr const char* kModels = LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/";

// The first of three ranks, whose peers send nothing. It writes down its calls.
class RecordingCommunicator final : public ops::Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 3; }
  absl::Status GatherColumns(const ops::Handle& /*handle*/,
                             const ops::Partition& /*columns*/,
                             const ops::View& /*matrix*/) override {
    return Record('G');
  }
  absl::Status GatherRows(const ops::Handle& /*handle*/,
                          const ops::Partition& /*key_owners*/,
                          const ops::ConstView& /*keys*/,
                          const ops::View& /*matrix*/) override {
    return Record('E');
  }
  absl::Status AllReduce(const ops::Handle& /*handle*/,
                         const ops::View& /*matrix*/) override {
    return Record('+');
  }
  absl::Status Broadcast(std::vector<int32_t>& /*words*/) override {
    return absl::OkStatus();
  }
  void Abort(const absl::Status& reason) override { ADD_FAILURE() << reason; }
  absl::Status Health() const override { return absl::OkStatus(); }

  const std::string& calls() const { return calls_; }

 private:
  absl::Status Record(char call) {
    calls_ += call;
    return absl::OkStatus();
  }

  std::string calls_;
};

std::string CollectivesOfAStep(const std::string& model,
                               const std::string& numerics) {
  const auto shard = Shard::Load({.model_folder = kModels + model,
                                  .device = "cpu",
                                  .numerics = numerics},
                                 0, 3)
                         .value();
  RecordingCommunicator communicator;
  StepResult result;
  EXPECT_OK(shard->Start({.chunks = {{.token_count = 1, .samples = true}},
                          .tokens = {5},
                          .pages = {0}},
                         communicator));
  EXPECT_OK(shard->Finish(communicator, result));
  return communicator.calls();
}

TEST(FastNumericsTest, ALayerHasTwoAllReducesInPlaceOfFourGathers) {
  EXPECT_EQ(CollectivesOfAStep("llama", "exact"), "EGGGGGGGGG");
  EXPECT_EQ(CollectivesOfAStep("llama", "fast"), "E++++G");
  // Its MLP is too narrow for three ranks.
  EXPECT_EQ(CollectivesOfAStep("gpt2_scaled", "fast"), "EE+GG+GGG");
}

// Counts the elements that are read of each tensor.
class CountingSource final : public WeightSource {
 public:
  explicit CountingSource(const WeightSource& source) : source_(source) {}

  absl::StatusOr<std::unique_ptr<StoredTensor>> Open(
      const std::string& name,
      const std::vector<int64_t>& shape) const override {
    ASSIGN_OR_RETURN(auto tensor, source_.Open(name, shape));
    return std::make_unique<Counted>(std::move(tensor), elements_[name]);
  }
  bool Has(const std::string& name) const override { return source_.Has(name); }
  absl::StatusOr<std::string> Identity() const override { return ""; }

  int64_t elements(const std::string& name) const { return elements_.at(name); }

 private:
  class Counted final : public StoredTensor {
   public:
    Counted(std::unique_ptr<StoredTensor> tensor, int64_t& count)
        : tensor_(std::move(tensor)), count_(count) {}

    ops::DType dtype() const override { return tensor_->dtype(); }
    absl::Status Read(int64_t first, std::span<std::byte> out) const override {
      count_ += std::ssize(out) / SizeOf(dtype());
      return tensor_->Read(first, out);
    }

   private:
    std::unique_ptr<StoredTensor> tensor_;
    int64_t& count_;
  };

  const WeightSource& source_;
  mutable std::map<std::string, int64_t> elements_;
};

TEST(FastNumericsTest, TheRanksTogetherReadEachWeightOnce) {
  struct Module {
    std::string model;
    std::string name;
    int64_t outputs;
    int64_t inputs;
  };
  for (const auto& [family, name, outputs, inputs] :
       {Module{"llama_biased", "model.layers.1.mlp.down_proj", 42, 75},
        Module{"gpt2", "transformer.h.1.attn.c_proj", 35, 35}}) {
    ASSERT_OK_AND_ASSIGN(const auto folder,
                         ModelFolder::Open(kModels + family, false));
    const CountingSource source(*folder.weights);
    for (int rank = 0; rank < 3; ++rank) {
      const auto model =
          folder.architecture.build({.device = ops::FindDevice("cpu").value(),
                                     .rank = rank,
                                     .ranks = 3,
                                     .fast_numerics = true});
      ASSERT_OK(model->BindWeights(source));
      ASSERT_OK(model->LoadWeights(1));
    }
    EXPECT_EQ(source.elements(name + ".weight"), outputs * inputs);
    EXPECT_EQ(source.elements(name + ".bias"), outputs);
  }
}

}  // namespace
}  // namespace lockstep
