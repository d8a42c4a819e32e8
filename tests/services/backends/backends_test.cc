// The registry, and the backends that run a model in this process.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/registry.h"
#include "ops/device.h"
#include "services/backends/gpu_files.h"
#include "tests/services/backends/read_stream.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using Code = absl::StatusCode;
using testing::FailsWith;
using testing::Ids;
using testing::ReadIds;

class FailingBackend final : public Backend {
 public:
  FailingBackend(std::string name, bool available)
      : name_(std::move(name)), available_(available) {}

  std::string Name() const override { return name_; }
  bool Available() const override { return available_; }
  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& /*options*/) const override {
    return absl::DataLossError(path);
  }

 private:
  std::string name_;
  bool available_;
};

TEST(RegistryTest, PrefersCudaThenCpuThenTheRestByNameAndNeverFallsBack) {
  BackendRegistry registry;
  EXPECT_THAT(registry.LoadModel("m", {}),
              FailsWith(Code::kFailedPrecondition, "no backend"));
  const auto default_after = [&](const char* name, bool available) {
    registry.Register(std::make_shared<FailingBackend>(name, available));
    return registry.Default().value()->Name();
  };
  EXPECT_EQ(default_after("zed", true), "zed");
  EXPECT_EQ(default_after("abe", true), "abe");
  EXPECT_EQ(default_after("cpu", true), "cpu");
  EXPECT_EQ(default_after("cuda", true), "cuda");
  EXPECT_EQ(default_after("cuda", false), "cpu");
  EXPECT_THAT(registry.List(), ElementsAre("abe", "cpu", "cuda", "zed"));
  EXPECT_EQ(registry.All().size(), 4);
  EXPECT_EQ(registry.All().front()->Name(), "abe");

  EXPECT_THAT(registry.LoadModel("m", {}),
              FailsWith(Code::kDataLoss, "backend \"cpu\": m"));
  EXPECT_THAT(
      registry.LoadModel("m", {.backend = "cuda"}),
      FailsWith(Code::kFailedPrecondition, "\"cuda\" is not available"));
  EXPECT_THAT(registry.LoadModel("m", {.backend = "tpu"}),
              FailsWith(Code::kNotFound, "[abe, cpu, cuda, zed]"));
}

constexpr const char* kModel =
    LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/llama_biased";

TEST(RegistryTest, TheBackendsRegisterThemselves) {
  EXPECT_THAT(BackendRegistry::Global().List(),
              ElementsAre("cpu", "cuda", "remote"));
}

TEST(LocalBackendTest, RefusesTheOptionsOfTheRemoteBackend) {
  for (const LoadOptions& options :
       std::vector<LoadOptions>{{.address = "127.0.0.1:1"},
                                {.api_key = "key"},
                                {.tls = true},
                                {.tls_ca_file = "ca.pem"}}) {
    EXPECT_THAT(LoadModel(kModel, options),
                FailsWith(Code::kInvalidArgument, "\"remote\" backend"));
  }
}

// A build with CUDA has a simulated GPU here.
TEST(LocalBackendTest, TheDefaultIsAGpuIfThereIsOneAndAgreesWithTheCpu) {
  ASSERT_OK_AND_ASSIGN(const auto chosen, LoadModel(kModel, {}));
  EXPECT_EQ(chosen->Info().device,
            ops::FindDevice("cuda").ok() ? "cuda" : "cpu");
  ASSERT_OK_AND_ASSIGN(const auto cpu, LoadModel(kModel, {.backend = "cpu"}));
  const auto answer = [](TextModel& model) {
    TokenStream stream =
        model.Generate(Ids{5, 6, 7}, {.max_tokens = 4, .temperature = 0});
    return ReadIds(stream);
  };
  const Ids expected = answer(*cpu);
  EXPECT_EQ(expected.size(), 4);
  EXPECT_EQ(answer(*chosen), expected);
}

TEST(GpuFilesTest, CountsNumberedFilesThatAreNotHidden) {
  const testing::TempFolder dev;
  EXPECT_FALSE(HasGpuFiles(dev.path() / "missing", nullptr));
  dev.Write("nvidiactl", "");
  dev.Write("nvidia-uvm", "");
  EXPECT_FALSE(HasGpuFiles(dev.path(), nullptr));
  dev.Write("nvidia3", "");
  dev.Write("nvidia5", "");
  EXPECT_TRUE(HasGpuFiles(dev.path(), nullptr));
  for (const char* const visible : {"0", "1,7", "GPU-8932f937"}) {
    EXPECT_TRUE(HasGpuFiles(dev.path(), visible)) << visible;
  }
  for (const char* const visible : {"", "-1", "2,0", "none"}) {
    EXPECT_FALSE(HasGpuFiles(dev.path(), visible)) << visible;
  }
}

}  // namespace
}  // namespace lockstep
