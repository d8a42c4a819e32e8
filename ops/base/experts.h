#ifndef LOCKSTEP_OPS_BASE_EXPERTS_H_
#define LOCKSTEP_OPS_BASE_EXPERTS_H_

#include <cstdint>
#include <tuple>

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

// The operators of a mixture of experts, in the order in which they run. Each
// token makes some choices of an expert. Sorted by expert, every choice has a
// place, which is its row in the experts' activations.
namespace lockstep::ops {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxChoices = 32;  // Of one token.

// A token chooses the experts with its largest logits, best first. Of equal
// logits the first wins, and NaN counts as -infinity, so whatever a row holds,
// its choices are different experts that exist.
//
// `weights` gets their softmax: among all experts, or with `renormalize` among
// the chosen. They are NaN if any of the token's logits is.
class RouteTokens
    : public OperatorBase<RouteTokens, ConstView, bool, View, View> {
 public:
  static constexpr std::string_view kName = "RouteTokens";

  static absl::Status Check(const ConstView& logits, bool /*renormalize*/,
                            const View& chosen, const View& weights) {
    const int64_t choices = chosen.size(1);
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {Contract::kAny, Contract::kAny})
        .Rows("chosen", chosen, DType::kI32, {logits.size(0), Contract::kAny})
        .Rows("weights", weights, DType::kF32, {logits.size(0), choices})
        .Require(
            choices > 0 && choices <= kMaxChoices && choices <= logits.size(1),
            "a token makes 1 to 32 choices, and no more than there are experts")
        .status();
  }
};

// Sorts the choices by expert, and those of one expert by token. Expert e gets
// the places from offsets[e] to offsets[e + 1]. `tokens` gets the token at each
// place, and `places` the place of each choice.
//
// Each of `chosen` must be an expert.
class GroupByExpert
    : public OperatorBase<GroupByExpert, ConstView, View, View, View> {
 public:
  static constexpr std::string_view kName = "GroupByExpert";

  static absl::Status Check(const ConstView& chosen, const View& offsets,
                            const View& tokens, const View& places) {
    const Geometry choices(DType::kI32, {chosen.size(0), chosen.size(1)});
    return Contract(chosen)
        .Exactly("chosen", chosen, choices)
        .Rows("offsets", offsets, DType::kI32, {Contract::kAny})
        .Require(offsets.size(0) > 1 && offsets.size(0) <= kMaxExperts + 1,
                 "there must be 1 to 1024 experts")
        .Rows("tokens", tokens, DType::kI32, {choices.elements()})
        .Exactly("places", places, choices)
        .status();
  }

  static absl::Status CheckValues(const ConstView& chosen, const View& offsets,
                                  const View& /*tokens*/,
                                  const View& /*places*/) {
    return Contract(chosen)
        .Within("chosen", chosen, {0, offsets.size(0) - 1})
        .status();
  }
};

// Which rows each expert multiplies, as GroupByExpert gives them.
struct ExpertRows {
  auto Fields() const { return std::tie(offsets, tokens); }
  int64_t experts() const { return offsets.size(0) - 1; }

  ConstView offsets;
  ConstView tokens;  // Absent if the input has a row for each place.
};

// out[place] = a[tokens[place]] * transpose(the weights of that place's expert)
//
// `b` holds the packed weights of each expert in turn. Those of an expert
// without places are not read. An output has the bits that Gemm gives it.
class ExpertGemm
    : public OperatorBase<ExpertGemm, ConstView, ExpertRows, ConstView, View> {
 public:
  static constexpr std::string_view kName = "ExpertGemm";

  static absl::Status Check(const ConstView& a, const ExpertRows& rows,
                            const ConstView& b, const View& out) {
    Contract contract(a);
    contract.Rows("a", a, DType::kF32, {Contract::kAny, Contract::kAny})
        .Require(a.size(1) > 0, "`a` must have columns")
        .Rows("offsets", rows.offsets, DType::kI32, {Contract::kAny})
        .Require(rows.experts() > 0 && rows.experts() <= kMaxExperts,
                 "there must be 1 to 1024 experts");
    if (rows.tokens.present()) {
      contract.Rows("tokens", rows.tokens, DType::kI32, {Contract::kAny});
    }
    const int64_t places = (rows.tokens.present() ? rows.tokens : a).size(0);
    return contract.Rows("out", out, DType::kF32, {places, Contract::kAny})
        .Packed("b", b, rows.experts() * RoundUp(out.size(1), kPanelWidth),
                a.size(1))
        .status();
  }

  static absl::Status CheckValues(const ConstView& a, const ExpertRows& rows,
                                  const ConstView& /*b*/, const View& out) {
    return Contract(a)
        .Starts("offsets", rows.offsets, out.size(0))
        .Require(*rows.offsets.data<int32_t>(rows.experts()) == out.size(0),
                 "`offsets` must end at the number of places")
        .Within("tokens", rows.tokens, {0, a.size(0)})
        .status();
  }
};

// The result of an expert that every token takes. Both are absent for none.
struct SharedExpertTerm {
  auto Fields() const { return std::tie(values, weights); }

  ConstView values;   // Like the output.
  ConstView weights;  // f32[tokens, 1]
};

// out[token] = the sum of weights[token][i] * terms[places[token][i]], added in
// the order of i, plus the weighted `shared` term.
class CombineExperts : public OperatorBase<CombineExperts, ConstView, ConstView,
                                           ConstView, SharedExpertTerm, View> {
 public:
  static constexpr std::string_view kName = "CombineExperts";

  static absl::Status Check(const ConstView& terms, const ConstView& places,
                            const ConstView& weights,
                            const SharedExpertTerm& shared, const View& out) {
    const int64_t tokens = places.size(0);
    Contract contract(terms);
    contract
        .Rows("places", places, DType::kI32, {Contract::kAny, Contract::kAny})
        .Require(places.size(1) > 0, "a token must make a choice")
        .Rows("terms", terms, DType::kF32,
              {tokens * places.size(1), Contract::kAny})
        .Rows("weights", weights, DType::kF32, {tokens, places.size(1)})
        .Rows("out", out, DType::kF32, {tokens, terms.size(1)});
    if (shared.values.present()) {
      contract.RowsLike("shared.values", shared.values, out)
          .Rows("shared.weights", shared.weights, DType::kF32, {tokens, 1});
    } else {
      contract.Require(!shared.weights.present(),
                       "`shared.weights` needs `shared.values`");
    }
    return contract.status();
  }

  static absl::Status CheckValues(const ConstView& terms,
                                  const ConstView& places,
                                  const ConstView& /*weights*/,
                                  const SharedExpertTerm& /*shared*/,
                                  const View& /*out*/) {
    return Contract(terms)
        .Within("places", places, {0, terms.size(0)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_EXPERTS_H_
