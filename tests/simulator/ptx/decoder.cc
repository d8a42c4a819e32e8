#include "tests/simulator/ptx/decoder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lockstep::simulator {
namespace {

bool TakesTwoRows(Holding holding) {
  return holding == Holding::kTwoWords || holding == Holding::kDouble;
}

bool Mentions(const Operand& operand, std::string_view name) {
  return operand.name == name ||
         std::ranges::count(operand.elements, name, &Operand::name) > 0;
}

// Stands in for operands that are missing.
const auto& blank_operands = *new std::array<Operand, 4>;

}  // namespace

Holding HoldingOf(const Type& type) {
  if (type.kind == Type::Kind::kPredicate) return Holding::kPredicate;
  if (type.kind == Type::Kind::kFloat) {
    return type.bits == 64 ? Holding::kDouble : Holding::kSingle;
  }
  return type.bits == 64 ? Holding::kTwoWords : Holding::kWord;
}

Decoder::Decoder(Statement statement, Symbols& symbols, Kernel& kernel)
    : statement_(std::move(statement)), symbols_(symbols), kernel_(kernel) {
  symbols_.ReleaseTemporaries();
  if (!statement_.guard.has_value()) return;
  const std::string_view name = statement_.guard->name;
  Row guard = Named(name).row;
  // Each of the statement's instructions must see the guard as it was.
  if (Mentions(PeekOperand(), name)) guard = Apply("mov.pred", {guard});
  guard_ = guard;
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::ranges::find(statement_.modifiers, modifier);
  if (found == statement_.modifiers.end()) return false;
  statement_.modifiers.erase(found);
  return true;
}

void Decoder::Require(std::string_view modifier) {
  if (Take(modifier)) return;
  Fail(std::string("it is simulated only with .").append(modifier));
}

std::string_view Decoder::TakeAny(
    std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (Take(modifier)) return modifier;
  }
  return {};
}

std::optional<Type> Decoder::PeekType() const {
  for (size_t i = statement_.modifiers.size(); i-- > 0;) {
    if (const auto type = Type::Named(statement_.modifiers[i])) return type;
  }
  return std::nullopt;
}

Type Decoder::TakeType() {
  const std::optional<Type> type = PeekType();
  if (!type.has_value()) {
    Fail("unknown type");
    return {};
  }
  Take(type->name);
  return *type;
}

std::string Decoder::TakeRest() {
  std::string rest;
  for (const std::string_view modifier : statement_.modifiers) {
    rest.append(".").append(modifier);
  }
  statement_.modifiers.clear();
  return rest;
}

const Operand& Decoder::PeekOperand() const {
  return HasOperand() ? statement_.operands[taken_] : blank_operands[0];
}

const Operand& Decoder::TakeOperand() {
  if (HasOperand()) return statement_.operands[taken_++];
  Fail("too few operands");
  return blank_operands[0];
}

std::span<const Operand> Decoder::TakeList(size_t count) {
  const Operand& operand = TakeOperand();
  const std::span<const Operand> list = operand.kind == Operand::Kind::kList
                                            ? std::span(operand.elements)
                                            : std::span(&operand, 1);
  if (list.size() == count) return list;
  Fail("a list has the wrong length");
  return std::span(blank_operands).first(count);
}

int64_t Decoder::TakeInteger() {
  const Operand& operand = TakeOperand();
  if (operand.kind != Operand::Kind::kInteger) Fail("a literal was expected");
  return operand.value;
}

Register Decoder::Named(std::string_view name) {
  if (const std::optional<Register> found = symbols_.Find(name)) return *found;
  Fail(std::string("unknown name ").append(name));
  return {};
}

Row Decoder::Input(const Operand& operand, Holding holding) {
  const uint64_t value = operand.value;
  switch (operand.kind) {
    case Operand::Kind::kInteger:
      if (holding != Holding::kPredicate) return Constant(value);
      return Constant(value == 0 ? 0 : kEveryLane);
    case Operand::Kind::kSingle:
      if (holding != Holding::kDouble) return Constant(value);
      return Constant(std::bit_cast<uint64_t>(
          double{std::bit_cast<float>(static_cast<uint32_t>(value))}));
    case Operand::Kind::kDouble:
      if (holding != Holding::kSingle) return Constant(value);
      return Constant(std::bit_cast<uint32_t>(
          static_cast<float>(std::bit_cast<double>(value))));
    default:
      break;
  }
  const Row row = Output(operand, holding);
  if (operand.negated) return Apply("not.pred", {row});
  return value == 0 ? row : Apply("add.u64", {row, Constant(value)});
}

Row Decoder::Output(const Operand& operand, Holding holding) {
  if (operand.kind != Operand::Kind::kName) Fail("a register was expected");
  const Register found = Named(operand.name);
  if (TakesTwoRows(holding) && found.bits != 64)
    Fail("a register is too narrow");
  return found.row;
}

void Decoder::Emit(Handler run, std::span<const Row> rows, int64_t immediate) {
  Instruction instruction = {
      .run = run,
      .guard = guard_,
      .guard_negated = guard_ != kNoRow && statement_.guard->negated,
      .immediate = immediate};
  std::ranges::copy(rows, instruction.rows.begin());
  kernel_.code.push_back(instruction);
  kernel_.statements.push_back(statement_.text);
}

Row Decoder::Apply(const Operation& operation, std::span<const Row> inputs,
                   Row out) {
  std::array<Row, 5> rows = {out == kNoRow ? Temporary() : out};
  std::ranges::copy(inputs, rows.begin() + 1);
  Emit(operation.run, rows);
  return rows[0];
}

const Operation& Decoder::Find(std::string_view spelling) {
  const Operation* const operation = Operations::All().Find(spelling);
  if (operation != nullptr) return *operation;
  Fail(std::string("unknown instruction ").append(spelling));
  static constexpr Operation kNone;
  return kNone;
}

void Decoder::Fail(std::string_view problem) {
  if (error_.empty()) error_ = problem;
}

std::string Decoder::Finish() {
  if (!statement_.modifiers.empty()) Fail("unknown modifier " + TakeRest());
  if (HasOperand()) Fail("too many operands");
  if (!error_.empty()) error_.append(" in `").append(statement_.text) += '`';
  return error_;
}

}  // namespace lockstep::simulator
