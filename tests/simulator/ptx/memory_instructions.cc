// Loads, stores and atomic updates.

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/simulator/ptx/addresses.h"
#include "tests/simulator/ptx/instructions.h"
#include "tests/simulator/ptx/numbers.h"

namespace lockstep::simulator {
namespace {

// The rows of a load or store: the address, then a row for each 32-bit word.
using TransferRows = std::array<Row, 5>;

// Whether several lanes take part, and all have one address. A generic address
// may be a local one, which means another place to each.
template <Space kSpace>
bool SharesAddress(const Instruction& instruction, const Warp& warp) {
  const Row base = instruction.rows[0];
  return kSpace != Space::kGeneric && !std::has_single_bit(warp.enabled()) &&
         warp.IsUniform(base) && (!IsWide(kSpace) || warp.IsUniform(base + 1));
}

// Such loads are common, and need to be checked only once.
template <Space kSpace, int kBytes>
void LoadOnce(const Instruction& instruction, Warp& warp) {
  const int lane = std::countr_zero(warp.enabled());
  const std::byte* const data = warp.memory().Locate<kSpace>(
      {AddressOf<kSpace>(warp.row(instruction.rows[0]), lane,
                         instruction.immediate),
       kBytes, Access::kRead, kSeveralThreads});
  if (data == nullptr) {
    warp.Fail(lane, warp.memory().fault());
    return;
  }
  std::array<uint32_t, (kBytes + 3) / 4> words = {};
  std::memcpy(words.data(), data, kBytes);
  for (size_t i = 0; i < words.size(); ++i) {
    std::array<uint32_t, kLanes> values;
    values.fill(words[i]);
    warp.Write(instruction.rows[i + 1], values.data());
  }
}

template <Space kSpace, int kBytes, Access kAccess>
void Transfer(const Instruction& instruction, Warp& warp) {
  if (kAccess == Access::kRead && SharesAddress<kSpace>(instruction, warp)) {
    LoadOnce<kSpace, kBytes>(instruction, warp);
    return;
  }
  constexpr int kWords = (kBytes + 3) / 4;
  Memory& memory = warp.memory();
  const uint32_t* const base = warp.row(instruction.rows[0]);
  std::array<uint32_t*, kWords> rows = {};
  for (int i = 0; i < kWords; ++i) rows[i] = warp.row(instruction.rows[i + 1]);
  for (const int lane : LanesOf(warp.enabled())) {
    std::array<uint32_t, kWords> words = {};
    if (kAccess == Access::kWrite) {
      for (int i = 0; i < kWords; ++i) words[i] = rows[i][lane];
    }
    std::byte* const data = memory.Locate<kSpace>(
        {AddressOf<kSpace>(base, lane, instruction.immediate), kBytes, kAccess,
         lane, kAccess == Access::kWrite ? words.data() : nullptr});
    if (data == nullptr) {
      warp.Fail(lane, memory.fault());
      return;
    }
    if (kAccess == Access::kWrite) {
      std::memcpy(data, words.data(), kBytes);
    } else {
      std::memcpy(words.data(), data, kBytes);
      for (int i = 0; i < kWords; ++i) rows[i][lane] = words[i];
    }
  }
}

template <Space kSpace, Access kAccess>
Handler TransferOf(int bytes) {
  constexpr std::array kHandlers = {
      Transfer<kSpace, 1, kAccess>, Transfer<kSpace, 2, kAccess>,
      Transfer<kSpace, 4, kAccess>, Transfer<kSpace, 8, kAccess>,
      Transfer<kSpace, 16, kAccess>};
  return kHandlers[std::countr_zero(static_cast<uint32_t>(bytes))];
}

// Gives the generic address for one in `space`.
Address ToGeneric(Decoder& decoder, Space space, Address address) {
  if (IsWide(space)) return address;
  const Row base = decoder.Apply(
      Lanewise([](uint32_t low, uint32_t offset, uint64_t window) {
        return window + (low + offset);
      }),
      {address.base, decoder.Constant(address.offset),
       decoder.Constant(WindowOf(space))});
  return {base, 0};
}

// What a load and a store have in common.
struct TransferForm {
  explicit TransferForm(Decoder& decoder)
      : space(TakeSpace(decoder)), type(decoder.TakeType()) {
    TakeCacheHints(decoder);
    decoder.TakeAny({"nc", "volatile", "weak"});
    if (decoder.Take("v2")) count = 2;
    if (type.bits < 64 && decoder.Take("v4")) count = 4;
    if (type.bits < 8) decoder.Fail("unknown type");
  }

  template <Access kAccess>
  void Emit(Decoder& decoder, Address address, TransferRows rows) const {
    const int bytes = std::max(count * type.bits / 8, 1);
    Handler run = TransferOf<Space::kGeneric, kAccess>(bytes);
    if (space == Space::kShared) {
      run = TransferOf<Space::kShared, kAccess>(bytes);
    } else if (space == Space::kGlobal) {
      run = TransferOf<Space::kGlobal, kAccess>(bytes);
    } else if (space == Space::kParameter && kAccess == Access::kRead) {
      run = TransferOf<Space::kParameter, Access::kRead>(bytes);
    } else {
      address = ToGeneric(decoder, space, address);
    }
    rows[0] = address.base;
    decoder.Emit(run, rows, address.offset);
  }

  // Where the word with element `i`, or its low word, is in TransferRows.
  int WordOf(int i) const { return 1 + i * type.bits / 32; }
  int ShiftOf(int i) const { return i * type.bits % 32; }

  Space space;
  Type type;
  int count = 1;
};

enum class Update {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kExch,
  kCas,
  kInc,
  kDec
};
constexpr auto kUpdateNames = std::to_array<std::string_view>(
    {"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});

template <typename T>
T Updated(Update update, T old, T b, T c) {
  switch (update) {
    case Update::kAdd:
      return old + b;
    case Update::kMin:
      return std::min(old, b);
    case Update::kMax:
      return std::max(old, b);
    case Update::kAnd:
      return old & b;
    case Update::kOr:
      return old | b;
    case Update::kXor:
      return old ^ b;
    case Update::kExch:
      return b;
    case Update::kCas:
      return old == b ? c : old;
    case Update::kInc:
      return old >= b ? 0 : old + 1;
    case Update::kDec:
      return old == 0 || old > b ? b : old - 1;
  }
  return old;
}

// Rows: the old value, a generic address, two operands. Immediate: the Update.
template <typename T>
void UpdateAtomically(const Instruction& instruction, Warp& warp) {
  const auto& rows = instruction.rows;
  for (const int lane : LanesOf(warp.enabled())) {
    std::byte* const data = warp.memory().Locate<Space::kGeneric>(
        {ReadLane<uint64_t>(warp.row(rows[1]), lane), sizeof(T),
         Access::kAtomic, lane});
    if (data == nullptr) {
      warp.Fail(lane, warp.memory().fault());
      return;
    }
    T old = 0;
    std::memcpy(&old, data, sizeof(T));
    const T value = Updated(static_cast<Update>(instruction.immediate), old,
                            ReadLane<T>(warp.row(rows[2]), lane),
                            ReadLane<T>(warp.row(rows[3]), lane));
    std::memcpy(data, &value, sizeof(T));
    WriteLane(warp.row(rows[0]), lane, old);
  }
}

}  // namespace

void DecodeLoad(Decoder& decoder) {
  const TransferForm form(decoder);
  const std::span<const Operand> outputs = decoder.TakeList(form.count);
  const Address address = TakeAddress(decoder, form.space);
  TransferRows rows = {};
  for (int i = 0; i < form.count; ++i) {
    if (form.ShiftOf(i) != 0) continue;
    const Row out = decoder.Output(outputs[i], HoldingOf(form.type));
    rows[form.WordOf(i)] = form.type.bits < 32 ? decoder.Temporary() : out;
    if (form.type.bits == 64) rows[form.WordOf(i) + 1] = out + 1;
  }
  form.Emit<Access::kRead>(decoder, address, rows);

  for (int i = 0; i < form.count; ++i) {
    Row value = rows[form.WordOf(i)];
    if (form.ShiftOf(i) != 0) {
      value =
          decoder.Apply("shr.u32", {value, decoder.Constant(form.ShiftOf(i))});
    }
    WriteExtended(decoder, form.type, value, decoder.Named(outputs[i].name));
  }
}

void DecodeStore(Decoder& decoder) {
  const TransferForm form(decoder);
  const Address address = TakeAddress(decoder, form.space);
  const std::span<const Operand> inputs = decoder.TakeList(form.count);
  TransferRows rows = {};
  for (int i = 0; i < form.count; ++i) {
    const Row value = decoder.Input(inputs[i], HoldingOf(form.type));
    Row& word = rows[form.WordOf(i)];
    word = form.ShiftOf(i) == 0
               ? value
               : decoder.Apply("bfi.b32",
                               {value, word, decoder.Constant(form.ShiftOf(i)),
                                decoder.Constant(form.type.bits)});
    if (form.type.bits == 64) rows[form.WordOf(i) + 1] = value + 1;
  }
  form.Emit<Access::kWrite>(decoder, address, rows);
}

void DecodeAtomic(Decoder& decoder) {
  const Space space = TakeSpace(decoder);
  const Type type = decoder.TakeType();
  if (type.is_real() || type.bits < 32) {
    decoder.Fail("only 32- and 64-bit integer atomics are simulated");
  }
  decoder.Take("relaxed");
  decoder.TakeAny({"cta", "gpu", "sys"});
  const auto* const name = std::ranges::find_if(
      kUpdateNames, [&](std::string_view each) { return decoder.Take(each); });
  if (name == kUpdateNames.end()) decoder.Fail("unknown update");
  const auto update = static_cast<Update>(name - kUpdateNames.begin());

  const Holding holding = HoldingOf(type);
  const Row out = decoder.opcode() == "red" ? decoder.Temporary()
                                            : decoder.TakeOutput(holding);
  const Address address =
      ToGeneric(decoder, space, TakeAddress(decoder, space));
  const Row at = decoder.Apply(
      "add.u64", {address.base, decoder.Constant(address.offset)});
  const Row b = decoder.TakeInput(holding);
  const Row c = update == Update::kCas ? decoder.TakeInput(holding) : b;
  const auto handlers =
      type.is_signed()
          ? std::array{UpdateAtomically<int32_t>, UpdateAtomically<int64_t>}
          : std::array{UpdateAtomically<uint32_t>, UpdateAtomically<uint64_t>};
  decoder.Emit(handlers[type.bits / 64], {out, at, b, c},
               static_cast<int>(update));
}

void DecodeAddressConversion(Decoder& decoder) {
  decoder.Require("u64");
  const bool to_space = decoder.Take("to");
  const Space space = TakeSpace(decoder);
  if (space == Space::kGeneric) decoder.Fail("unknown state space");
  const Row out = decoder.TakeOutput(Holding::kTwoWords);
  decoder.Apply(to_space ? "sub.u64" : "add.u64",
                {decoder.TakeInput(Holding::kTwoWords),
                 decoder.Constant(WindowOf(space))},
                out);
}

// One thread runs at a time, so memory is always in order.
void DecodeFence(Decoder& decoder) {
  decoder.TakeAny({"sc", "acq_rel"});
  decoder.TakeAny({"cta", "gl", "gpu", "sys"});
  decoder.kernel().has_fence = true;
}

// It changes nothing that a kernel can see, and never faults.
void DecodePrefetch(Decoder& decoder) {
  decoder.TakeAny({"L1", "L2"});
  TakeAddress(decoder, TakeSpace(decoder));
}

}  // namespace lockstep::simulator
