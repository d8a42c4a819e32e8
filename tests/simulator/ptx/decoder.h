#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_DECODER_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_DECODER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/simulator/ptx/kernel.h"
#include "tests/simulator/ptx/lanewise.h"
#include "tests/simulator/ptx/symbols.h"
#include "tests/simulator/ptx/syntax.h"

namespace lockstep::simulator {

// Turns one statement into instructions. A modifier or an operand that nobody
// takes is an error. After an error, calls give harmless values.
class Decoder {
 public:
  Decoder(Statement statement, Symbols& symbols, Kernel& kernel);

  std::string_view opcode() const { return statement_.opcode; }
  Kernel& kernel() { return kernel_; }

  // Removes a modifier, and says whether it was there.
  bool Take(std::string_view modifier);
  void Require(std::string_view modifier);
  // Removes the first of these that is there, and gives it. Else it is empty.
  std::string_view TakeAny(std::initializer_list<std::string_view> modifiers);
  // The last modifier that names a type.
  std::optional<Type> PeekType() const;
  Type TakeType();
  // Removes all the modifiers, and gives them with their dots.
  std::string TakeRest();

  bool HasOperand() const { return taken_ < statement_.operands.size(); }
  const Operand& PeekOperand() const;
  const Operand& TakeOperand();
  // The `count` elements of a list. A single operand is a list of one.
  std::span<const Operand> TakeList(size_t count);
  // An operand that must be a literal.
  int64_t TakeInteger();

  // The row with an operand's value.
  Row Input(const Operand& operand, Holding holding);
  Row TakeInput(Holding holding) { return Input(TakeOperand(), holding); }
  Register Named(std::string_view name);
  // A register that can take such a result.
  Row Output(const Operand& operand, Holding holding);
  Row TakeOutput(Holding holding) { return Output(TakeOperand(), holding); }

  Row Constant(uint64_t value) { return symbols_.Constant(value); }
  Row Temporary() { return symbols_.Temporary(); }

  void Emit(Handler run, std::span<const Row> rows, int64_t immediate = 0);
  void Emit(Handler run, std::initializer_list<Row> rows,
            int64_t immediate = 0) {
    Emit(run, std::span(rows), immediate);
  }

  // These give the row of the result: `out`, or else a temporary.
  Row Apply(const Operation& operation, std::span<const Row> inputs,
            Row out = kNoRow);
  Row Apply(const Operation& operation, std::initializer_list<Row> inputs,
            Row out = kNoRow) {
    return Apply(operation, std::span(inputs), out);
  }
  Row Apply(std::string_view spelling, std::initializer_list<Row> inputs,
            Row out = kNoRow) {
    return Apply(Find(spelling), inputs, out);
  }
  const Operation& Find(std::string_view spelling);

  // Keeps the first error.
  void Fail(std::string_view problem);
  // The error, which is empty if the whole statement was understood.
  std::string Finish();

 private:
  Statement statement_;
  Symbols& symbols_;
  Kernel& kernel_;
  Row guard_ = kNoRow;
  size_t taken_ = 0;
  std::string error_;
};

Holding HoldingOf(const Type& type);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_DECODER_H_
