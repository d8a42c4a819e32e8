// Instructions that the lanes of a warp, or the warps of a block, run together.
// Unless a comment says otherwise, their rows are the result, the input and the
// mask of members.

#include <algorithm>
#include <bit>

#include "tests/simulator/ptx/instructions.h"
#include "tests/simulator/ptx/memory.h"

namespace lockstep::simulator {
namespace {

using LaneValues = std::array<uint32_t, kLanes>;

bool GatherMembers(Warp& warp, Row members) {
  const uint32_t* const masks = warp.row(members);
  if (warp.IsUniform(members)) {
    return warp.Gather(masks[std::countr_zero(warp.enabled())]);
  }
  LaneMask all = 0;
  for (const int lane : LanesOf(warp.enabled())) all |= masks[lane];
  return warp.Gather(all);
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

// Further rows: the lane or distance, the bounds, and whether it was in them.
template <Shuffle kMode>
void RunShuffle(const Instruction& instruction, Warp& warp) {
  const auto& rows = instruction.rows;
  if (!GatherMembers(warp, rows[2])) return;
  const LaneMask enabled = warp.enabled();
  const uint32_t* const members = warp.row(rows[2]);
  const uint32_t* const steps = warp.row(rows[3]);
  const uint32_t* const bounds = warp.row(rows[4]);
  LaneValues sources;
  LaneValues in_bounds;
  LaneMask stranded = 0;  // Those whose source takes no part.
  // It covers every lane and has no exit, so that it becomes vector code.
  for (int lane = 0; lane < kLanes; ++lane) {
    const int step = steps[lane] & 31;
    const int segment = bounds[lane] >> 8 & 31;
    const int limit = (lane & segment) | (bounds[lane] & 31 & ~segment);
    int source = (lane & segment) | (step & ~segment);
    if (kMode == Shuffle::kUp) source = lane - step;
    if (kMode == Shuffle::kDown) source = lane + step;
    if (kMode == Shuffle::kButterfly) source = lane ^ step;
    const bool valid =
        kMode == Shuffle::kUp ? source >= limit : source <= limit;
    sources[lane] = valid ? source : lane;
    WriteLane(in_bounds.data(), lane, valid);
    stranded |= (~(enabled & members[lane]) >> sources[lane] & 1) << lane;
  }
  if ((stranded & enabled) != 0) {
    warp.Fail(std::countr_zero(stranded & enabled),
              {cudaErrorIllegalInstruction,
               "the warp diverges: a shuffle reads from a lane that takes no "
               "part"});
    return;
  }
  const uint32_t* const input = warp.row(rows[1]);
  LaneValues values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = input[sources[lane]];
  warp.Write(rows[0], values.data());
  warp.Write(rows[5], in_bounds.data());
}

// Gives each lane `Function()(inputs, members, lane)`.
template <typename Function>
void RunOverMembers(const Instruction& instruction, Warp& warp) {
  const auto& rows = instruction.rows;
  if (!GatherMembers(warp, rows[2])) return;
  LaneValues values = {};
  for (const int lane : LanesOf(warp.enabled())) {
    WriteLane(values.data(), lane,
              Function()(warp.row(rows[1]),
                         warp.row(rows[2])[lane] & warp.enabled(), lane));
  }
  warp.Write(rows[0], values.data());
}

// The members whose input is `value`.
LaneMask Matching(const uint32_t* inputs, LaneMask members, uint32_t value) {
  LaneMask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    mask |= (inputs[lane] == value ? 1U : 0U) << lane;
  }
  return mask & members;
}

template <typename Function>
void EmitOverMembers(Decoder& decoder, Holding input, Function /*function*/) {
  decoder.Require("sync");
  decoder.Emit(RunOverMembers<Function>,
               {decoder.TakeOutput(Holding::kWord), decoder.TakeInput(input),
                decoder.TakeInput(Holding::kWord)});
}

template <typename T, typename Combine>
void EmitReduction(Decoder& decoder, Combine /*combine*/) {
  EmitOverMembers(decoder, Holding::kWord,
                  [](const uint32_t* inputs, LaneMask members, int own) {
                    T total = inputs[own];
                    for (const int lane : LanesOf(members & ~(1U << own))) {
                      total = Combine()(total, static_cast<T>(inputs[lane]));
                    }
                    return total;
                  });
}

template <typename T>
void EmitExtreme(Decoder& decoder) {
  if (decoder.Take("min")) {
    EmitReduction<T>(decoder, [](T a, T b) { return std::min(a, b); });
  } else {
    decoder.Require("max");
    EmitReduction<T>(decoder, [](T a, T b) { return std::max(a, b); });
  }
}

// Row: the members.
void RunWarpBarrier(const Instruction& instruction, Warp& warp) {
  if (!GatherMembers(warp, instruction.rows[0])) return;
  // A barrier among some lanes orders less, and the race check would miss that.
  if (warp.enabled() != warp.live()) {
    warp.Fail(std::countr_zero(warp.enabled()),
              {cudaErrorIllegalInstruction,
               "the warp diverges: a warp barrier leaves out live lanes"});
    return;
  }
  warp.memory().clock().PassWarpBarrier();
}

// Row: each thread's vote.
void RunBlockBarrier(const Instruction& instruction, Warp& warp) {
  if (!warp.Gather(kEveryLane)) return;
  warp.ArriveAtBarrier(
      {std::popcount(warp.enabled()),
       std::popcount(warp.enabled() & warp.MaskOf(instruction.rows[0]))});
}

// Rows: how many threads voted at the last barrier, and how many said yes.
void ReadTally(const Instruction& instruction, Warp& warp) {
  std::fill_n(warp.row(instruction.rows[0]), kLanes, warp.tally().threads);
  std::fill_n(warp.row(instruction.rows[1]), kLanes, warp.tally().ayes);
}

void TakeBarrierNumber(Decoder& decoder) {
  if (decoder.TakeInteger() != 0) decoder.Fail("only barrier 0 is simulated");
}

void DecodeBlockVote(Decoder& decoder) {
  const Row out = decoder.TakeOutput(Holding::kWord);
  TakeBarrierNumber(decoder);
  decoder.Emit(RunBlockBarrier, {decoder.TakeInput(Holding::kPredicate)});
  const Row threads = decoder.Temporary();
  const Row ayes = decoder.Temporary();
  decoder.Emit(ReadTally, {threads, ayes});
  const std::string form = decoder.TakeRest();
  if (form == ".popc.u32") {
    decoder.Apply("mov.b32", {ayes}, out);
  } else if (form == ".and.pred") {
    decoder.Apply("setp.eq.u32", {ayes, threads}, out);
  } else if (form == ".or.pred") {
    decoder.Apply("setp.ne.u32", {ayes, decoder.Constant(0)}, out);
  } else {
    decoder.Fail("unknown modifier " + form);
  }
}

}  // namespace

void DecodeShuffle(Decoder& decoder) {
  decoder.Require("sync");
  decoder.Require("b32");
  Handler run = RunShuffle<Shuffle::kIndex>;
  if (decoder.Take("up")) {
    run = RunShuffle<Shuffle::kUp>;
  } else if (decoder.Take("down")) {
    run = RunShuffle<Shuffle::kDown>;
  } else if (decoder.Take("bfly")) {
    run = RunShuffle<Shuffle::kButterfly>;
  } else {
    decoder.Require("idx");
  }
  const bool two = decoder.PeekOperand().kind == Operand::Kind::kList;
  const std::span<const Operand> outputs = decoder.TakeList(two ? 2 : 1);
  std::array<Row, 4> in = {};
  for (Row& input : in) input = decoder.TakeInput(Holding::kWord);
  decoder.Emit(run, {decoder.Output(outputs[0], Holding::kWord), in[0], in[3],
                     in[1], in[2],
                     two ? decoder.Output(outputs[1], Holding::kPredicate)
                         : decoder.Temporary()});
}

void DecodeVote(Decoder& decoder) {
  using Inputs = const uint32_t*;
  constexpr Holding kInput = Holding::kPredicate;
  if (decoder.Take("ballot")) {
    decoder.Require("b32");
    EmitOverMembers(decoder, kInput, [](Inputs in, LaneMask members, int) {
      return Matching(in, members, kEveryLane);
    });
    return;
  }
  decoder.Require("pred");
  if (decoder.Take("all")) {
    EmitOverMembers(decoder, kInput, [](Inputs in, LaneMask members, int) {
      return Matching(in, members, 0) == 0;
    });
  } else if (decoder.Take("any")) {
    EmitOverMembers(decoder, kInput, [](Inputs in, LaneMask members, int) {
      return Matching(in, members, 0) != members;
    });
  } else {
    decoder.Require("uni");
    EmitOverMembers(decoder, kInput, [](Inputs in, LaneMask members, int lane) {
      return Matching(in, members, in[lane]) == members;
    });
  }
}

void DecodeMatch(Decoder& decoder) {
  decoder.Require("any");
  decoder.Require("b32");
  EmitOverMembers(decoder, Holding::kWord,
                  [](const uint32_t* in, LaneMask members, int lane) {
                    return Matching(in, members, in[lane]);
                  });
}

void DecodeWarpReduction(Decoder& decoder) {
  using U = uint32_t;
  const Type type = decoder.TakeType();
  if (type.bits != 32 || type.is_real()) decoder.Fail("unknown type");
  if (decoder.Take("add")) {
    EmitReduction<U>(decoder, [](U a, U b) { return a + b; });
  } else if (decoder.Take("and")) {
    EmitReduction<U>(decoder, [](U a, U b) { return a & b; });
  } else if (decoder.Take("or")) {
    EmitReduction<U>(decoder, [](U a, U b) { return a | b; });
  } else if (decoder.Take("xor")) {
    EmitReduction<U>(decoder, [](U a, U b) { return a ^ b; });
  } else if (type.is_signed()) {
    EmitExtreme<int32_t>(decoder);
  } else {
    EmitExtreme<U>(decoder);
  }
}

void DecodeBarrier(Decoder& decoder) {
  decoder.Take("cta");
  decoder.Take("aligned");
  if (decoder.Take("red")) {
    DecodeBlockVote(decoder);
    return;
  }
  decoder.Require("sync");
  if (decoder.Take("warp")) {
    decoder.Emit(RunWarpBarrier, {decoder.TakeInput(Holding::kWord)});
    return;
  }
  TakeBarrierNumber(decoder);
  decoder.Emit(RunBlockBarrier, {decoder.Constant(0)});
}

}  // namespace lockstep::simulator
