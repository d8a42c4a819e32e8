#include "ops/base/score_tokens.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>
#include <utility>

#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::IsNan;

constexpr int kListWidth = ScoreTokens::kMostTop;

struct Question {
  int32_t row = 0;
  int32_t token = 0;
  int32_t top_count = kListWidth;
};

struct Scores {
  float logprob = 0;
  std::vector<int32_t> top_tokens;
  std::vector<float> top_logprobs;

  bool operator==(const Scores&) const = default;
};

// The definition, for a row that has a softmax.
Scores ScorePlainly(const std::vector<float>& logits,
                    const Question& question) {
  double total = 0;
  std::set<std::pair<float, int32_t>> ranked;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    total += std::exp(double{logits[id]});
    ranked.emplace(-logits[id], id);
    if (std::ssize(ranked) > question.top_count) ranked.erase(--ranked.end());
  }
  const auto score = [&](int32_t id) {
    return static_cast<float>(logits[id] - std::log(total));
  };
  Scores scores = {score(question.token), {}, {}};
  for (const auto& [negated, id] : ranked) {
    scores.top_tokens.push_back(id);
    scores.top_logprobs.push_back(score(id));
  }
  return scores;
}

class ScoreTokensTest : public DeviceTest {
 protected:
  static HostTensor Columns(const std::vector<Question>& questions) {
    std::vector<int32_t> words;
    for (const auto field :
         {&Question::row, &Question::token, &Question::top_count}) {
      for (const Question& question : questions) {
        words.push_back(question.*field);
      }
    }
    return HostTensor::Of(words);
  }

  static ScoreQueries QueriesIn(const View& columns) {
    const int64_t count = columns.size(0) / 3;
    return {columns.Rows({0, count}), columns.Rows({count, 2 * count}),
            columns.Rows({2 * count, 3 * count})};
  }

  // The lists have a gap after each row.
  ScoreRows FreshRows(int64_t count) {
    return {
        Fresh({count}),
        Fresh({DType::kI32, {count, kListWidth + 1}}).Columns({0, kListWidth}),
        Fresh({count, kListWidth + 2}).Columns({0, kListWidth})};
  }

  // Also checks that what no question asked for is still blank.
  std::vector<Scores> Read(const ScoreRows& out,
                           const std::vector<Question>& questions) {
    HostTensor logprobs = Get(out.logprobs);
    HostTensor top_tokens = Get(out.top_tokens);
    HostTensor top_logprobs = Get(out.top_logprobs);
    std::vector<Scores> all;
    for (int64_t i = 0; i < std::ssize(questions); ++i) {
      const int count = std::max(questions[i].top_count, 0);
      const int32_t* const tokens = top_tokens.view().data<int32_t>(i);
      const float* const scores = top_logprobs.view().data<float>(i);
      all.push_back({*logprobs.view().data<float>(i),
                     {tokens, tokens + count},
                     {scores, scores + count}});
      for (int place = count; place < kListWidth; ++place) {
        EXPECT_EQ(tokens[place], -1);
        EXPECT_EQ(std::bit_cast<int32_t>(scores[place]), -1);
      }
    }
    return all;
  }

  std::vector<Scores> Score(const View& logits,
                            const std::vector<Question>& questions,
                            const Handle& on) {
    const ScoreRows out = FreshRows(std::ssize(questions));
    EXPECT_OK(ScoreTokens::Call(on, config(), logits,
                                QueriesIn(Put(Columns(questions))), out));
    return Read(out, questions);
  }

  Scores ScoreRow(const std::vector<float>& logits, const Question& question) {
    return Score(Put(HostTensor::Of(logits, {1, std::ssize(logits)})),
                 {question}, handle())[0];
  }

  void ExpectAsDefined(const std::vector<float>& logits,
                       const Question& question) {
    const auto near = [](float expected) {
      return FloatNear(expected, 1e-6F + 2e-7F * std::abs(expected));
    };
    const Scores expected = ScorePlainly(logits, question);
    const Scores actual = ScoreRow(logits, question);
    EXPECT_THAT(actual.logprob, near(expected.logprob));
    ASSERT_EQ(actual.top_tokens, expected.top_tokens);
    for (int i = 0; i < question.top_count; ++i) {
      EXPECT_THAT(actual.top_logprobs[i], near(expected.top_logprobs[i]));
    }
  }
};

TEST_P(ScoreTokensTest, MatchesTheDefinition) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 42; ++trial) {
    SCOPED_TRACE(trial);
    const int size = kListWidth + trial * trial;
    const float spread = std::array{0.01F, 2.F, 30.F}[trial % 3];
    std::vector<float> logits = Values(
        HostTensor::Random({1, size}, trial, DType::kF32, spread).view());
    // Many ties, and both zeros.
    if (trial % 4 == 0) std::ranges::transform(logits, logits.begin(), roundf);
    // Each token then beats all before it.
    if (trial % 5 == 0) std::ranges::sort(logits);
    ExpectAsDefined(logits, {.token = static_cast<int32_t>(random() % size),
                             .top_count = trial % (kListWidth + 1)});
  }
}

// A sum in f32 would lose the many small weights after the first.
TEST_P(ScoreTokensTest, MatchesTheDefinitionForARealVocabulary) {
  std::vector<float> logits =
      Values(HostTensor::Random({1, 151'936}, 1, DType::kF32, 1).view());
  logits.front() = logits.back() = 17;
  ExpectAsDefined(logits, {.token = 77'777});
}

TEST_P(ScoreTokensTest, HugeLogitsDoNotOverflow) {
  const Scores scores = ScoreRow({3e38F, -1e30F, 3e38F}, {0, 1, 2});
  EXPECT_FLOAT_EQ(scores.logprob, -3e38F);
  EXPECT_THAT(scores.top_logprobs, Each(FloatNear(-std::log(2.F), 1e-6F)));
}

TEST_P(ScoreTokensTest, ImpossibleTokensRankLast) {
  std::vector<float> logits(2000, -kInfinity);
  logits[1100] = -300;
  const Scores expected = {
      -kInfinity, {1100, 0, 1}, {0, -kInfinity, -kInfinity}};
  EXPECT_EQ(ScoreRow(logits, {0, 7, 3}), expected);
}

TEST_P(ScoreTokensTest, NoTokenScoresNanAndFillsALongList) {
  const Scores scores = ScoreRow({0, 100}, {0, Sample::kNoToken, 3});
  EXPECT_THAT(scores.logprob, IsNan());
  EXPECT_THAT(scores.top_tokens, ElementsAre(1, 0, Sample::kNoToken));
  EXPECT_THAT(scores.top_logprobs, ElementsAre(0, -100, IsNan()));
}

TEST_P(ScoreTokensTest, BrokenLogitsScoreNan) {
  std::vector<float> long_row(1700, 1);
  long_row[600] = -NAN;
  for (const std::vector<float>& logits : {std::vector<float>{NAN, 1, 2},
                                           {1, kInfinity},
                                           {-kInfinity},
                                           long_row}) {
    const Scores scores = ScoreRow(logits, {0, 0, 2});
    EXPECT_THAT(scores.logprob, IsNan());
    EXPECT_THAT(scores.top_tokens, Each(Sample::kNoToken));
    EXPECT_THAT(scores.top_logprobs, Each(IsNan()));
  }
}

// With an odd stride, the rows have every alignment. Row 1 is broken.
TEST_P(ScoreTokensTest, BitsDependOnTheRowAndTheTokenAlone) {
  constexpr int64_t kTokens = 9001;
  HostTensor wide = HostTensor::Random({5, kTokens + 2}, 1, DType::kF32, 3);
  *wide.view().data<float>(1, 5) = NAN;
  for (int row = 0; row < 5; ++row) *wide.view().data<float>(row, kTokens) = 99;
  const View logits = Put(wide).Columns({0, kTokens});
  const std::vector<Question> questions = {
      {4, 9000}, {2, 0, 1}, {0, 17, 5}, {2, 300, 20}, {3, 512, 2}};
  const std::vector<Scores> together = Score(logits, questions, handle());

  const Threads one(1);
  for (size_t i = 0; i < questions.size(); ++i) {
    const auto [row, token, top_count] = questions[i];
    const View alone = Put(Get(logits.Rows({row, row + 1})));
    const std::vector<Scores> again = Score(
        alone, {{0, token, top_count}, {0, together[i].top_tokens.back(), 0}},
        on_gpu() ? handle() : one.handle());
    EXPECT_EQ(again[0], together[i]);
    EXPECT_EQ(again[1].logprob, together[i].top_logprobs.back());
  }
}

TEST_P(ScoreTokensTest, AReplayReadsItsArgumentsAnew) {
  const View logits = Put(HostTensor::Random({2, 700}, 1));
  const View columns = Put(Columns({{0, 0, 0}}));
  const ScoreRows out = FreshRows(1);
  const auto replay = Record([&](const Handle& on) {
    return ScoreTokens::Call(on, config(), logits, QueriesIn(columns), out);
  });
  const std::vector<Question> next = {{1, 650, 4}};
  Overwrite(columns, Columns(next));
  ASSERT_OK(replay());
  EXPECT_EQ(Read(out, next), Score(logits, next, handle()));
}

TEST_P(ScoreTokensTest, TakesNoQueriesAndNoListsButNoWiderOnes) {
  const View logits = Put(HostTensor::Of<float>({5}, {1, 1}));
  const View columns = Put(Columns({{0, 0, 0}}));
  const View logprobs = Fresh({1});
  const auto call = [&](int64_t count, int64_t width) {
    const auto cut = [&](DType dtype) {
      return Fresh({dtype, {1, 21}}).Rows({0, count}).Columns({0, width});
    };
    return ScoreTokens::Call(
        handle(), config(), logits, QueriesIn(columns.Rows({0, 3 * count})),
        {logprobs.Rows({0, count}), cut(DType::kI32), cut(DType::kF32)});
  };
  EXPECT_OK(call(0, 20));
  EXPECT_OK(call(1, 0));
  EXPECT_EQ(*Get(logprobs).view().data<float>(), 0);
  EXPECT_THAT(call(1, 21),
              FailsWith(absl::StatusCode::kInvalidArgument, "wider"));
}

LOCKSTEP_TEST_ON(ScoreTokensTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
