// Models on real worker processes. tests/e2e tests the same and more, but needs
// Python, which the host of a GPU may lack. GTEST_FILTER picks the tests.

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <sstream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/match.h"
#include "core/file.h"
#include "services/backends/remote_model.h"
#include "tests/gpu/worker_group.h"
#include "tests/support/status_matchers.h"

ABSL_FLAG(std::string, models, "", "The folder that holds the models.");
ABSL_FLAG(std::vector<std::string>, reference_models, {},
          "Those with an expected.txt: a line for each prompt, with its "
          "length, its tokens and the logits that follow it.");
ABSL_FLAG(std::vector<std::string>, same_bits_models, {},
          "Those that are run in different ways and compared.");
ABSL_FLAG(std::vector<std::string>, prompt_lengths, {},
          "Of their prompts. The last must be more than a page.");
ABSL_FLAG(int, long_prompt, 100,
          "The length of one more, for a model of random weights.");
ABSL_FLAG(int, max_tokens, 2, "Of their answers.");

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::TestParamInfo;

constexpr int kPage = 32;
constexpr int kSmallestVocabulary = 331;
// What 8-bit keys and values may add to a logit's error.
constexpr float kInt8CacheError = 0.15F;

void ExpectSameBits(const Answer& actual, const Answer& expected) {
  ASSERT_EQ(actual.logits.size(), expected.logits.size());
  for (size_t i = 0; i < actual.logits.size(); ++i) {
    const std::vector<float>& row = expected.logits[i];
    ASSERT_TRUE(
        std::ranges::all_of(row, [](float x) { return std::isfinite(x); }));
    ASSERT_EQ(actual.logits[i].size(), row.size());
    ASSERT_EQ(std::memcmp(actual.logits[i].data(), row.data(),
                          row.size() * sizeof(float)),
              0)
        << "the logits of token " << i << " differ";
  }
  EXPECT_EQ(actual.tokens, expected.tokens);
}

class ModelTest : public ::testing::TestWithParam<std::string> {
 protected:
  static std::filesystem::path Folder() {
    return std::filesystem::path(absl::GetFlag(FLAGS_models)) / GetParam();
  }

  // A logit's own deviation is 1 to 1.3. A GPU rounds activations to the type
  // of the weights, and bf16 has the fewest digits.
  static void ExpectNear(const std::vector<float>& actual,
                         const std::vector<float>& expected,
                         float cache_error = 0) {
    ASSERT_OK_AND_ASSIGN(const std::string config,
                         ReadTextFile(Folder() / "config.json"));
    const float tolerance =
        RanksUseGpus() && absl::StrContains(config, "bfloat16") ? 0.15F : 0.03F;
    ASSERT_EQ(actual.size(), expected.size());
    ASSERT_FALSE(actual.empty());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], tolerance + cache_error)
          << "logit " << i;
    }
  }

  static auto Start(int ranks, Words flags) {
    // A pool of this size leaves room for the other ranks on the same GPU.
    flags.emplace_back("--kv-cache-tokens=4096");
    return WorkerGroup::Start(Folder(), ranks, flags);
  }
};

class Reference : public ModelTest {
 protected:
  static void ExpectTheLogitsOfTransformers(const Words& flags) {
    ASSERT_OK_AND_ASSIGN(const auto group, Start(1, flags));
    std::ifstream file(Folder() / "expected.txt");
    int prompts = 0;
    // With the prefix cache, one that ends just past a page is a decode step.
    for (std::string line; std::getline(file, line); ++prompts) {
      std::istringstream numbers(line);
      size_t length = 0;
      numbers >> length;
      SCOPED_TRACE(length);
      EngineRequest request = {.prompt = std::vector<TokenId>(length),
                               .max_tokens = 1};
      for (TokenId& token : request.prompt) numbers >> token;
      ASSERT_OK_AND_ASSIGN(const Answer answer, group->Run(request));
      ExpectNear(answer.logits.at(0),
                 {std::istream_iterator<float>(numbers), {}});
    }
    EXPECT_GT(prompts, 0);
  }
};

TEST_P(Reference, WithAnF16Cache) {
  ExpectTheLogitsOfTransformers({"--kv-cache-dtype=f16"});
}

TEST_P(Reference, WithAnF32Cache) {
  ExpectTheLogitsOfTransformers({"--kv-cache-dtype=f32"});
}

TEST_P(Reference, WithFastNumerics) {
  ExpectTheLogitsOfTransformers({"--numerics=fast"});
}

// Has some requests, and what each gives alone on one rank.
class SameBits : public ModelTest {
 protected:
  static std::vector<int> PromptLengths() {
    std::vector<int> lengths;
    for (const std::string& length : absl::GetFlag(FLAGS_prompt_lengths)) {
      lengths.push_back(std::stoi(length));
    }
    if (!HasWeights(Folder())) {
      lengths.push_back(absl::GetFlag(FLAGS_long_prompt));
    }
    return lengths;
  }

  void SetUp() override {
    std::mt19937 random(0);
    for (const int length : PromptLengths()) {
      EngineRequest request = {.prompt = std::vector<TokenId>(length),
                               .sampling = {0.9F, 50, 0.95F, random()},
                               .max_tokens = absl::GetFlag(FLAGS_max_tokens)};
      for (TokenId& token : request.prompt) {
        token = static_cast<TokenId>(random() % kSmallestVocabulary);
      }
      requests_.push_back(std::move(request));
    }
    ASSERT_GE(requests_.size(), 2);
    // The bias picks the first token, and the penalty then takes it away.
    requests_.front().logit_bias = {{5, 50}};
    requests_.front().sampling.presence_penalty = 100;

    static std::map<std::string, std::vector<Answer>> by_model;
    alone_ = by_model[GetParam()];
    if (!alone_.empty()) return;
    ASSERT_NO_FATAL_FAILURE(RunAlone({}));
    by_model[GetParam()] = alone_;
  }

  void RunAlone(Words flags) {
    flags.emplace_back("--max-prefill-tokens=512");
    ASSERT_OK_AND_ASSIGN(const auto group, Start(1, flags));
    alone_.clear();
    for (EngineRequest request : requests_) {
      request.use_prefix_cache = false;
      ASSERT_OK_AND_ASSIGN(alone_.emplace_back(), group->Run(request));
      ASSERT_EQ(alone_.back().tokens.size(), request.max_tokens);
    }
  }

  // `cached_tokens` is how many the last prompt must find in the prefix cache.
  void ExpectTheSameTogether(const WorkerGroup& group, int cached_tokens = 0) {
    ASSERT_OK_AND_ASSIGN(const auto answers, group.RunTogether(requests_));
    for (size_t i = 0; i < answers.size(); ++i) {
      SCOPED_TRACE(requests_[i].prompt.size());
      ExpectSameBits(answers[i], alone_[i]);
    }
    EXPECT_EQ(answers.back().cached_tokens, cached_tokens);
  }

  void ExpectTheSameWith(int ranks, const Words& flags) {
    ASSERT_OK_AND_ASSIGN(const auto group, Start(ranks, flags));
    ExpectTheSameTogether(*group);
  }

  // Replays the last answer, which keeps the two runs on the same tokens. Its
  // last logits then come from a prefill, where they came from a decode step.
  absl::StatusOr<Answer> Replay(int ranks, const Words& flags) {
    ASSIGN_OR_RETURN(const auto group, Start(ranks, flags));
    EngineRequest request = requests_.back();
    request.generated = alone_.back().tokens;
    request.generated.pop_back();
    return group->Run(request);
  }

  void ExpectNearlyTheSameWith(int ranks, const Words& flags) {
    ASSERT_OK_AND_ASSIGN(const Answer replay, Replay(ranks, flags));
    ExpectNear(replay.logits.at(0), alone_.back().logits.back());
  }

  std::vector<EngineRequest> requests_;
  std::vector<Answer> alone_;
};

bool SharedAStep(const std::string& log) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (absl::StrContains(line, "] step of ") &&
        !absl::StrContains(line, " for 1 requests")) {
      return true;
    }
  }
  return false;
}

TEST_P(SameBits, InABatchAndThenFromThePrefixCache) {
  ASSERT_OK_AND_ASSIGN(const auto group, Start(1, {"--log-level=debug"}));
  ExpectTheSameTogether(*group);
  const int cached = (requests_.back().prompt.size() - 1) / kPage * kPage;
  ASSERT_GT(cached, 0);
  // Whether the requests overlap is up to the machine's timing.
  for (int tries = 0; tries < 100 && !HasFailure(); ++tries) {
    ExpectTheSameTogether(*group, cached);
    if (SharedAStep(group->rank(0).Log())) return;
  }
  EXPECT_TRUE(SharedAStep(group->rank(0).Log()));
}

TEST_P(SameBits, InChunksOf7) {
  ExpectTheSameWith(1, {"--max-prefill-tokens=7"});
}

TEST_P(SameBits, InChunksOf45) {
  ExpectTheSameWith(1, {"--max-prefill-tokens=45"});
}

TEST_P(SameBits, ByPrefillAsByDecode) {
  ASSERT_OK_AND_ASSIGN(const Answer replay, Replay(1, {}));
  ExpectSameBits(replay, {.tokens = {alone_.back().tokens.back()},
                          .logits = {alone_.back().logits.back()}});
}

TEST_P(SameBits, WithQuantizedWeightsInABatchAsAloneInChunks) {
  for (const char* const format : {"--quantize=int8", "--quantize=int4"}) {
    SCOPED_TRACE(format);
    ASSERT_OK_AND_ASSIGN(const auto whole, Start(1, {format}));
    ASSERT_OK_AND_ASSIGN(const auto answers, whole->RunTogether(requests_));
    EXPECT_NE(answers.back().logits.at(0), alone_.back().logits.at(0));
    ASSERT_OK_AND_ASSIGN(const auto chunked,
                         Start(1, {format, "--max-prefill-tokens=7"}));
    ASSERT_OK_AND_ASSIGN(const Answer alone, chunked->Run(requests_.back()));
    ExpectSameBits(alone, answers.back());
  }
}

TEST_P(SameBits, WithAnInt8CacheAloneAsTogetherInChunks) {
  const std::string int8 = "--kv-cache-dtype=int8";
  const std::vector<Answer> with_the_default = alone_;
  ASSERT_NO_FATAL_FAILURE(RunAlone({int8}));
  const std::vector<float>& logits = alone_.back().logits.front();
  EXPECT_NE(logits, with_the_default.back().logits.front());
  ExpectNear(logits, with_the_default.back().logits.front(), kInt8CacheError);
  ExpectTheSameWith(1, {int8, "--max-prefill-tokens=45"});
}

// These reach a model of random weights too, which has no reference logits.
using Agreement = SameBits;

TEST_P(Agreement, WithTheCpu) { ExpectNearlyTheSameWith(1, {"--device=cpu"}); }

TEST_P(Agreement, WithFastNumerics) {
  ExpectNearlyTheSameWith(1, {"--numerics=fast"});
}

using Ranks = SameBits;

TEST_P(Ranks, TwoGiveTheSameBits) { ExpectTheSameWith(2, {}); }

TEST_P(Ranks, ThreeGiveTheSameBits) { ExpectTheSameWith(3, {}); }

// The head is then int8, so this has all three formats.
TEST_P(Ranks, TwoGiveTheSameBitsWhenQuantized) {
  const Words flags = {"--quantize=int4", "--kv-cache-dtype=int8"};
  ASSERT_OK_AND_ASSIGN(const Answer by_one, Replay(1, flags));
  ASSERT_OK_AND_ASSIGN(const Answer by_two, Replay(2, flags));
  ExpectSameBits(by_two, by_one);
}

TEST_P(Ranks, TwoThatAllReduceAgree) {
  ExpectNearlyTheSameWith(2, {"--numerics=fast"});
}

using Processes = SameBits;

TEST_P(Processes, ServeGivesTheSameTokens) {
  const std::string address = NewAddress();
  // Its workers share one environment, so NCCL would see through them.
  Words words = PlacementFlags(Folder(), RanksShareAGpu(2) ? 1 : 2);
  words.insert(words.begin(), {"serve", "--grpc=" + address, "--http=off",
                               "--kv-cache-tokens=4096"});
  Process serve(words);
  ASSERT_OK(serve.AwaitLog("] serving "));

  ASSERT_OK_AND_ASSIGN(const auto model,
                       ConnectToModel("", {.address = address}));
  const EngineRequest& request = requests_.back();
  TokenStream stream = model->Generate(
      request.prompt, {.max_tokens = request.max_tokens,
                       .temperature = request.sampling.temperature,
                       .top_k = request.sampling.top_k,
                       .top_p = request.sampling.top_p,
                       .seed = request.sampling.seed});
  std::vector<TokenId> tokens;
  for (const Token& token : stream) tokens.push_back(token.id);
  EXPECT_OK(stream.Err());
  EXPECT_EQ(tokens, alone_.back().tokens);

  serve.Signal(SIGTERM);
  EXPECT_EQ(serve.AwaitExit(), 0);
}

// Rank 0 is then inside a collective that can never end, with graphs captured.
TEST_P(Processes, AFrozenRankEndsTheOther) {
  ASSERT_OK_AND_ASSIGN(const auto group, Start(2, {"--step-timeout=5"}));
  ASSERT_OK(group->Run(requests_.front()));
  group->rank(1).Signal(SIGSTOP);
  EXPECT_FALSE(group->Run(requests_.front()).ok());
  EXPECT_EQ(group->rank(0).AwaitExit(), 1);
}

TEST_P(Processes, AKilledRankEndsTheOther) {
  ASSERT_OK_AND_ASSIGN(const auto group, Start(2, {}));
  ASSERT_OK(group->Run(requests_.front()));
  group->rank(1).Signal(SIGKILL);
  EXPECT_EQ(group->rank(0).AwaitExit(), 1);
  EXPECT_THAT(group->rank(0).Log(), HasSubstr("rank 1"));
}

std::string NameOfModel(const TestParamInfo<std::string>& info) {
  return info.param;
}

auto ComparedModels() {
  return ::testing::ValuesIn(absl::GetFlag(FLAGS_same_bits_models));
}

INSTANTIATE_TEST_SUITE_P(
    , Reference, ::testing::ValuesIn(absl::GetFlag(FLAGS_reference_models)),
    NameOfModel);
INSTANTIATE_TEST_SUITE_P(, SameBits, ComparedModels(), NameOfModel);
INSTANTIATE_TEST_SUITE_P(, Agreement, ComparedModels(), NameOfModel);
INSTANTIATE_TEST_SUITE_P(, Ranks, ComparedModels(), NameOfModel);
INSTANTIATE_TEST_SUITE_P(
    , Processes, ::testing::Values(absl::GetFlag(FLAGS_same_bits_models).at(0)),
    NameOfModel);

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {
  // First, since the flags decide which tests there are.
  absl::ParseCommandLine(argc, argv);
  testing::InitGoogleTest();
  return RUN_ALL_TESTS();
}
