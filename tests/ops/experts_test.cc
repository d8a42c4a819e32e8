// The operators of a mixture of experts.

#include "ops/base/experts.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ExpertIds = std::vector<int32_t>;

class ExpertsTest : public DeviceTest {
 protected:
  struct Routed {
    ExpertIds chosen;
    HostTensor weights;
  };

  View FreshIds(std::initializer_list<int64_t> shape) {
    return Fresh(Geometry(DType::kI32, shape));
  }

  ExpertIds GetIds(const ConstView& view) {
    HostTensor tensor = Get(view);
    const int32_t* const first = tensor.view().data<int32_t>();
    return {first, first + view.geometry().elements()};
  }

  Routed Route(const ConstView& logits, int64_t choices, bool renormalize) {
    const View chosen = FreshIds({logits.size(0), choices});
    const View weights = Fresh({logits.size(0), choices});
    EXPECT_OK(RouteTokens::Call(handle(), config(), logits, renormalize, chosen,
                                weights));
    return {GetIds(chosen), Get(weights)};
  }

  View PutRow(const std::vector<float>& row) {
    return Put(HostTensor::Of(row, {1, std::ssize(row)}));
  }

  View PackRandom(DType dtype, int64_t outputs, int64_t inputs) {
    const View packed =
        Fresh(PackedGeometry(dtype, outputs, inputs, device_type()));
    EXPECT_OK(PackWeights::Call(
        handle(), config(),
        Put(HostTensor::Random({outputs, inputs}, 1, dtype, 0.1F)), packed));
    return packed;
  }

  // Expert e gets `counts[e]` rows.
  void ExpectTheBitsOfGemm(DType dtype, const ExpertIds& counts,
                           int64_t outputs, int64_t inputs, bool picks_rows) {
    ExpertIds offsets(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), offsets.begin() + 1);
    const int64_t places = offsets.back();
    const int64_t panels = DivideRoundingUp(outputs, kPanelWidth);
    const View b =
        PackRandom(dtype, std::ssize(counts) * panels * kPanelWidth, inputs);

    HostTensor a = HostTensor::Random({places, inputs}, 2);
    HostTensor picked({places, inputs});
    ExpertIds tokens(places);
    for (int32_t place = 0; place < places; ++place) {
      tokens[place] = picks_rows ? (place * 5 + 1) % offsets.back() / 2 : place;
      std::copy_n(a.view().data<float>(tokens[place]), inputs,
                  picked.view().data<float>(place));
    }
    const ExpertRows rows = {Put(HostTensor::Of(offsets)),
                             picks_rows ? Put(HostTensor::Of(tokens)) : View()};
    const View out = Fresh({places, outputs + 3}).Columns({1, outputs + 1});
    ASSERT_OK(ExpertGemm::Call(handle(), config(), Put(a), rows, b, out));

    const View in_order = Put(picked);
    const View expected = Fresh({places, outputs});
    for (int64_t expert = 0; expert < std::ssize(counts); ++expert) {
      const Range own = {offsets[expert], offsets[expert + 1]};
      ASSERT_OK(Gemm::Call(handle(), config(), in_order.Rows(own),
                           b.Rows(Range{expert, expert + 1}.Scaled(panels)),
                           expected.Rows(own)));
    }
    EXPECT_TRUE(SameBits(Get(out).view(), Get(expected).view()))
        << Name(dtype) << ", " << places << " places";
  }
};

TEST_P(ExpertsTest, WeightsAreTheSoftmaxOfAllOrOfTheChosen) {
  // The probabilities are 0.1, 0.4, 0.2 and 0.3.
  const View logits = PutRow(
      {100, 100 + std::log(4.F), 100 + std::log(2.F), 100 + std::log(3.F)});
  Routed plain = Route(logits, 2, false);
  EXPECT_EQ(plain.chosen, (ExpertIds{1, 3}));
  EXPECT_TRUE(Near(plain.weights.view(),
                   HostTensor::Of<float>({0.4F, 0.3F}, {1, 2}).view(), 1e-5F));
  EXPECT_TRUE(Near(Route(logits, 2, true).weights.view(),
                   HostTensor::Of<float>({4.F / 7, 3.F / 7}, {1, 2}).view(),
                   1e-5F));
}

TEST_P(ExpertsTest, ChoicesAreInOrderAndTiesGoToTheFirstExpert) {
  constexpr int64_t kTokens = 6;
  for (const auto& [experts, choices] :
       {std::pair<int64_t, int64_t>{1, 1}, {7, 7}, {70, 32}, {512, 10}}) {
    HostTensor logits = HostTensor::Random({kTokens, experts + 1}, 3);
    ExpertIds expected;
    for (int64_t token = 0; token < kTokens; ++token) {
      float* const row = logits.view().data<float>(token);
      std::set<std::pair<float, int32_t>> ranked;
      for (int32_t expert = 0; expert < experts; ++expert) {
        row[expert] = std::round(row[expert] * 2);  // Many tie, also 0 and -0.
        ranked.emplace(-row[expert], expert);
      }
      row[experts] = kInfinity;  // Outside the view.
      auto next = ranked.begin();
      for (int64_t i = 0; i < choices; ++i) expected.push_back(next++->second);
    }
    EXPECT_EQ(Route(Put(logits).Columns({0, experts}), choices, true).chosen,
              expected);
  }
}

TEST_P(ExpertsTest, LogitsThatAreNotFiniteStillChooseRealExperts) {
  for (const bool renormalize : {false, true}) {
    const auto route = [&](const std::vector<float>& logits) {
      return Route(PutRow(logits), 2, renormalize);
    };
    EXPECT_EQ(route({NAN, NAN, NAN}).chosen, (ExpertIds{0, 1}));
    EXPECT_EQ(route({-kInfinity, NAN, kInfinity}).chosen, (ExpertIds{2, 0}));
    Routed spoiled = route({1, NAN, 2});
    EXPECT_EQ(spoiled.chosen, (ExpertIds{2, 0}));
    EXPECT_TRUE(std::isnan(Values(spoiled.weights.view())[0]));
    EXPECT_EQ(Values(route({-kInfinity, 5, -kInfinity}).weights.view()),
              (std::vector<float>{1, 0}));
  }
}

TEST_P(ExpertsTest, GroupingSortsByExpertAndThenByToken) {
  constexpr int32_t kTokens = 25;
  constexpr int32_t kChoices = 3;
  constexpr int32_t kExperts = 41;
  ExpertIds chosen(size_t{kTokens} * kChoices);
  std::set<std::pair<int32_t, int32_t>> sorted;
  for (int32_t i = 0; i < std::ssize(chosen); ++i) {
    chosen[i] = (i * i + kExperts - 1) % kExperts;  // Half are never chosen.
    sorted.emplace(chosen[i], i);
  }
  ExpertIds expected_offsets(kExperts + 1);
  ExpertIds expected_tokens;
  ExpertIds expected_places(chosen.size());
  for (const auto& [expert, choice] : sorted) {
    expected_places[choice] = static_cast<int32_t>(expected_tokens.size());
    expected_tokens.push_back(choice / kChoices);
    for (int32_t later = expert + 1; later <= kExperts; ++later) {
      ++expected_offsets[later];
    }
  }

  const View offsets = FreshIds({kExperts + 1});
  const View tokens = FreshIds({std::ssize(chosen)});
  const View places = FreshIds({kTokens, kChoices});
  ASSERT_OK(GroupByExpert::Call(
      handle(), config(), Put(HostTensor::Of(chosen, {kTokens, kChoices})),
      offsets, tokens, places));
  EXPECT_EQ(GetIds(offsets), expected_offsets);
  EXPECT_EQ(GetIds(tokens), expected_tokens);
  EXPECT_EQ(GetIds(places), expected_places);
}

TEST_P(ExpertsTest, EachExpertGivesTheBitsOfGemm) {
  // More experts than a warp has lanes.
  ExpertIds sparse(70);
  sparse[0] = sparse[33] = sparse[69] = 1;
  sparse[34] = 17;
  for (const DType dtype : {DType::kBf16, DType::kF16, DType::kF32}) {
    ExpectTheBitsOfGemm(dtype, sparse, 9, 12, dtype == DType::kF16);
    // On a GPU each has another tile, and some expert needs several.
    ExpectTheBitsOfGemm(dtype, {0, 17, 0, 3}, 37, 70, true);
    ExpectTheBitsOfGemm(dtype, {33, 0, 0, 2}, 37, 70, false);
    ExpectTheBitsOfGemm(dtype, {1, 0, 101}, 37, 70, true);
  }
  // Several tasks for each expert, and several blocks of depth.
  if (!on_gpu()) ExpectTheBitsOfGemm(DType::kBf16, {1, 13}, 70, 1030, true);
}

TEST_P(ExpertsTest, ARecordedProductFollowsNewRoutes) {
  HostTensor weights(Geometry(DType::kF32, {2 * kPanelWidth, 1}));
  std::fill_n(weights.view().data<float>(), kPanelWidth, 10.F);
  std::fill_n(weights.view().data<float>(kPanelWidth), kPanelWidth, 100.F);
  const View b =
      Fresh(PackedGeometry(DType::kF32, 2 * kPanelWidth, 1, device_type()));
  ASSERT_OK(PackWeights::Call(handle(), config(), Put(weights), b));
  const View a = Put(HostTensor::Of<float>({1, 2, 3}, {3, 1}));
  const View offsets = Put(HostTensor::Of<int32_t>({0, 3, 3}));
  const View out = Fresh({3, 1});
  const auto again = Record([&](const Handle& on) {
    return ExpertGemm::Call(on, config(), a, {offsets}, b, out);
  });
  Overwrite(offsets, HostTensor::Of<int32_t>({0, 1, 3}));
  ASSERT_OK(again());
  EXPECT_EQ(Values(Get(out).view()), (std::vector<float>{10, 200, 300}));
}

TEST_P(ExpertsTest, CombiningAddsTheWeightedTermsOfEachToken) {
  constexpr int64_t kWidth = 531;
  const ExpertIds places = {3, 0, 1, 2};
  const std::vector<float> weights = {0.75F, 0.25F, 0.5F, 0.125F};
  const std::vector<float> gates = {0.3F, 0.9F};
  HostTensor terms = HostTensor::Random({4, kWidth}, 4);
  HostTensor shared = HostTensor::Random({2, kWidth}, 5);
  for (const bool has_shared : {false, true}) {
    HostTensor expected({2, kWidth});
    for (int64_t i = 0; i < 2 * kWidth; ++i) {
      const int64_t token = i / kWidth;
      float sum =
          has_shared ? gates[token] * shared.view().data<float>()[i] : 0;
      for (const int64_t choice : {2 * token, 2 * token + 1}) {
        sum += weights[choice] *
               *terms.view().data<float>(places[choice], i % kWidth);
      }
      expected.view().data<float>()[i] = sum;
    }
    const SharedExpertTerm term = {Put(shared),
                                   Put(HostTensor::Of(gates, {2, 1}))};
    const View out = Fresh({2, kWidth + 1}).Columns({1, kWidth + 1});
    ASSERT_OK(CombineExperts::Call(
        handle(), config(), Put(terms), Put(HostTensor::Of(places, {2, 2})),
        Put(HostTensor::Of(weights, {2, 2})),
        has_shared ? term : SharedExpertTerm(), out));
    EXPECT_TRUE(Near(Get(out).view(), expected.view(), 1e-6F));
  }
}

TEST_P(ExpertsTest, MoreChoicesThanExpertsAreRefused) {
  EXPECT_THAT(
      RouteTokens::Call(handle(), config(), PutRow({1, 2}), false,
                        FreshIds({1, 3}), Fresh({1, 3})),
      testing::FailsWith(absl::StatusCode::kInvalidArgument, "choices"));
}

LOCKSTEP_TEST_ON(ExpertsTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
