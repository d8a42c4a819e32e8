#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_SYMBOLS_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_SYMBOLS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/simulator/ptx/kernel.h"
#include "tests/simulator/ptx/module.h"

namespace lockstep::simulator {

struct Register {
  Row row = kNoRow;
  int bits = 32;
};

// Lays out a kernel's registers, constants and variables as it is decoded.
class Symbols {
 public:
  Symbols(const Module& module, const Entry& entry, Kernel& kernel);

  void OpenScope() { scopes_.emplace_back(); }
  void CloseScope() { scopes_.pop_back(); }
  void Declare(const Declaration& declaration);

  // A register, or one that holds a variable's address in its own space.
  std::optional<Register> Find(std::string_view name);

  // Each is two rows. A temporary is free again after ReleaseTemporaries().
  Row Constant(uint64_t value);
  Row Temporary();
  void ReleaseTemporaries() { temporaries_in_use_ = 0; }

  // Places dynamic shared memory, behind the variables that were used.
  void Finish();

 private:
  // Rows and addresses are given out on first use.
  struct Scope {
    std::unordered_map<std::string_view, Declaration> declared;
    std::unordered_map<std::string_view, Register> placed;
  };

  Row NewRows(int count);
  void Set(Row row, uint64_t value);
  Register Place(const Declaration& declaration);

  const Module& module_;
  Kernel& kernel_;
  std::vector<Scope> scopes_;
  std::map<uint64_t, Row> constants_;
  std::vector<Row> temporaries_;
  size_t temporaries_in_use_ = 0;
  uint32_t shared_end_ = 0;
  const Row dynamic_shared_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_SYMBOLS_H_
