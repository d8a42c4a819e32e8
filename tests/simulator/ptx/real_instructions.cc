// Floating-point arithmetic, and comparisons. Approximate instructions give the
// host's results, which lie within the bounds that PTX promises.

#include <bit>
#include <cmath>
#include <limits>

#include "tests/simulator/ptx/instructions.h"
#include "tests/simulator/ptx/numbers.h"

namespace lockstep::simulator {
namespace {

// A GPU's arithmetic gives one NaN, whose sign is not the host's.
float Canonical(float value) {
  return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFF) : value;
}

double Canonical(double value) { return value; }

// A NaN loses, and -0 is less than +0.
template <typename T>
T Least(T a, T b) {
  const bool first = a == b ? std::signbit(a) : a < b;
  return Canonical(first || std::isnan(b) ? a : b);
}

template <typename T>
T Greatest(T a, T b) {
  return Canonical(-Least(-a, -b));
}

template <typename T>
void AddArithmetic(Operations& all, const char* type) {
  all.Add("selp", type, [](T a, T b, bool first) { return first ? a : b; });
  all.Add("add", type, [](T a, T b) { return Canonical(a + b); });
  all.Add("sub", type, [](T a, T b) { return Canonical(a - b); });
  all.Add("mul", type, [](T a, T b) { return Canonical(a * b); });
  all.Add("div", type, [](T a, T b) { return Canonical(a / b); });
  const Operation& fused =
      Lanewise([](T a, T b, T c) { return Canonical(std::fma(a, b, c)); });
  all.Add("fma", type, fused);
  all.Add("mad", type, fused);
  all.Add("neg", type, [](T a) { return -a; });
  all.Add("abs", type, [](T a) { return std::abs(a); });
  all.Add("copysign", type, [](T a, T b) { return std::copysign(b, a); });
  all.Add("min", type, [](T a, T b) { return Least(a, b); });
  all.Add("max", type, [](T a, T b) { return Greatest(a, b); });
  all.Add("min.NaN", type, [](T a, T b) {
    return std::isunordered(a, b) ? Canonical(a + b) : Least(a, b);
  });
  all.Add("max.NaN", type, [](T a, T b) {
    return std::isunordered(a, b) ? Canonical(a + b) : Greatest(a, b);
  });
}

template <typename T>
void AddFunctions(Operations& all, const char* type) {
  all.Add("rcp", type, [](T a) { return Canonical(1 / a); });
  all.Add("sqrt", type, [](T a) { return Canonical(std::sqrt(a)); });
  all.Add("rsqrt", type, [](T a) { return Canonical(1 / std::sqrt(a)); });
  all.Add("ex2", type, [](T a) { return Canonical(std::exp2(a)); });
  all.Add("lg2", type, [](T a) { return Canonical(std::log2(a)); });
  all.Add("tanh", type, [](T a) { return Canonical(std::tanh(a)); });
  all.Add("sin", type, [](T a) { return Canonical(std::sin(a)); });
  all.Add("cos", type, [](T a) { return Canonical(std::cos(a)); });
}

template <typename T>
void AddComparisons(Operations& all, const char* type) {
  all.Add("setp.eq", type, [](T a, T b) { return a == b; });
  all.Add("setp.lt", type, [](T a, T b) { return a < b; });
  all.Add("setp.le", type, [](T a, T b) { return a <= b; });
  all.Add("setp.gt", type, [](T a, T b) { return a > b; });
  all.Add("setp.ge", type, [](T a, T b) { return a >= b; });
  all.Add("setp.ne", type, [](T a, T b) { return std::islessgreater(a, b); });
  all.Add("setp.equ", type, [](T a, T b) { return !std::islessgreater(a, b); });
  all.Add("setp.neu", type, [](T a, T b) { return a != b; });
  all.Add("setp.ltu", type, [](T a, T b) { return !(a >= b); });
  all.Add("setp.leu", type, [](T a, T b) { return !(a > b); });
  all.Add("setp.gtu", type, [](T a, T b) { return !(a <= b); });
  all.Add("setp.geu", type, [](T a, T b) { return !(a < b); });
  all.Add("setp.nan", type, [](T a, T b) { return std::isunordered(a, b); });
  all.Add("setp.num", type, [](T a, T b) { return !std::isunordered(a, b); });
  all.Add("testp.finite", type, [](T a) { return std::isfinite(a); });
  all.Add("testp.infinite", type, [](T a) { return std::isinf(a); });
  all.Add("testp.notanumber", type, [](T a) { return std::isnan(a); });
}

// An operation and the modifiers around it. The 16-bit types compute in f64.
class RealStep {
 public:
  RealStep(Decoder& decoder, const Type& type)
      : decoder_(decoder),
        type_(type),
        rounding_(decoder.TakeAny({"rn", "rz", "rm", "rp", "approx", "full"})),
        flush_(decoder.Take("ftz")),
        saturate_(decoder.Take("sat")),
        rectify_(decoder.Take("relu")) {}

  // The operation `name`, with the modifiers that are left, for the type.
  const Operation& Find(std::string_view name) const {
    std::string spelling = std::string(name) + decoder_.TakeRest() + ".";
    return decoder_.Find(spelling.append(type_.is_half() ? "f64" : type_.name));
  }

  // Works on the low or high halves of pairs. It may write to `out`.
  Row Emit(const Operation& operation, std::array<Row, 4> inputs, bool high,
           Row out = kNoRow) const {
    for (Row& input : std::span(inputs).first(operation.input_count)) {
      if (high)
        input = decoder_.Apply("shr.u32", {input, decoder_.Constant(16)});
      if (flush_) input = FlushSubnormal(decoder_, type_, input);
      if (type_.is_half()) input = ToDouble(decoder_, type_, input);
    }
    const Rounding rounding(decoder_, rounding_);
    const bool in_double = type_.is_half() || saturate_;
    if (operation.result == Holding::kPredicate || !(in_double || flush_)) {
      return decoder_.Apply(operation, inputs, out);
    }
    Row result = decoder_.Apply(operation, inputs);
    if (in_double) {
      if (!type_.is_half()) result = ToDouble(decoder_, type_, result);
      if (saturate_) result = Saturate(decoder_, result);
      if (rectify_) result = Rectify(decoder_, result);
      result = FromDouble(decoder_, type_, result);
    }
    return flush_ ? FlushSubnormal(decoder_, type_, result) : result;
  }

 private:
  Decoder& decoder_;
  const Type type_;
  const std::string_view rounding_;
  const bool flush_;
  const bool saturate_;
  const bool rectify_;
};

// Sets the result of `set` from one predicate, or two for a pair.
void WriteTruth(Decoder& decoder, const Type& type, bool pair,
                std::array<Row, 2> truths, Row out) {
  uint32_t one = ~0U;
  if (type.kind == Type::Kind::kFloat) one = std::bit_cast<uint32_t>(1.0F);
  if (type.kind == Type::Kind::kHalf) one = 0x3C00;
  if (type.kind == Type::Kind::kBfloat) one = 0x3F80;
  const auto select = [&](Row truth) {
    return decoder.Apply("selp.b32",
                         {decoder.Constant(one), decoder.Constant(0), truth});
  };
  Row result = select(truths[0]);
  if (pair) result = PackHalves(decoder, result, select(truths[1]));
  decoder.Apply("mov.b32", {result}, out);
}

}  // namespace

void AddRealOperations(Operations& operations) {
  AddArithmetic<float>(operations, "f32");
  AddArithmetic<double>(operations, "f64");
  AddFunctions<float>(operations, "f32");
  AddFunctions<double>(operations, "f64");
  AddComparisons<float>(operations, "f32");
  AddComparisons<double>(operations, "f64");
}

void DecodeReal(Decoder& decoder) {
  const Type type = decoder.TakeType();
  const RealStep step(decoder, type);
  const Operation& operation = step.Find(decoder.opcode());
  const bool wide = type.bits == 64 && operation.result != Holding::kPredicate;
  const Row out = decoder.TakeOutput(wide ? Holding::kDouble : Holding::kWord);
  std::array<Row, 4> inputs = {};
  for (Row& input : std::span(inputs).first(operation.input_count)) {
    input = decoder.TakeInput(HoldingOf(type));
  }
  Row result = step.Emit(operation, inputs, /*high=*/false, out);
  if (type.is_pair()) {
    result = PackHalves(decoder, result,
                        step.Emit(operation, inputs, /*high=*/true));
  }
  if (result != out) decoder.Apply(wide ? "mov.b64" : "mov.b32", {result}, out);
}

void DecodeComparison(Decoder& decoder) {
  const Type type = decoder.TakeType();
  const bool to_number = decoder.opcode() == "set";
  const Type result_type = to_number ? decoder.TakeType() : Type();
  const std::string_view logic = decoder.TakeAny({"and", "or", "xor"});
  const RealStep step(decoder, type);
  const Operation& operation = step.Find("setp");
  const bool two = decoder.PeekOperand().kind == Operand::Kind::kList;
  const std::span<const Operand> outputs = decoder.TakeList(two ? 2 : 1);
  const Row out = decoder.Output(outputs[0], Holding::kWord);
  const std::array<Row, 4> inputs = {decoder.TakeInput(HoldingOf(type)),
                                     decoder.TakeInput(HoldingOf(type))};
  if (!to_number && !two && logic.empty()) {
    step.Emit(operation, inputs, /*high=*/false, out);
    return;
  }

  std::array<Row, 2> truths = {step.Emit(operation, inputs, /*high=*/false)};
  truths[1] = type.is_pair() ? step.Emit(operation, inputs, /*high=*/true)
                             : decoder.Apply("not.pred", {truths[0]});
  if (!logic.empty()) {
    const Row other = decoder.TakeInput(Holding::kPredicate);
    for (Row& truth : truths) {
      truth = decoder.Apply(std::string(logic) + ".pred", {truth, other});
    }
  }
  if (to_number) {
    WriteTruth(decoder, result_type, type.is_pair(), truths, out);
    return;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    decoder.Apply("mov.pred", {truths[i]},
                  decoder.Output(outputs[i], Holding::kPredicate));
  }
}

}  // namespace lockstep::simulator
