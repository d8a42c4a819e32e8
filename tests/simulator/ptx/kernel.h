#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_KERNEL_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_KERNEL_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

// A decoded kernel.
namespace lockstep::simulator {

inline constexpr int kLanes = 32;

// A bit for each lane of a warp.
using LaneMask = uint32_t;
inline constexpr LaneMask kEveryLane = ~LaneMask{0};

// A warp's registers are rows of one 32-bit word a lane. A 64-bit value has two
// rows, the low half first, so a narrower read needs no code of its own. The
// bits above an 8- or 16-bit value mean nothing. A predicate is 0 or all ones.
using Row = uint16_t;

// The rows that every kernel has. Those that end in Id or Count are x, y and z.
enum FixedRow : Row {
  kNoRow = 0,
  kThreadId = 1,
  kThreadCount = kThreadId + 3,
  kBlockId = kThreadCount + 3,
  kBlockCount = kBlockId + 3,
  kLaneNumber = kBlockCount + 3,
  kScratchRows = kLaneNumber + 1,  // For results that only some lanes keep.
  kFirstFreeRow = kScratchRows + 2,
};

class Warp;
struct Instruction;
using Handler = void (*)(const Instruction&, Warp&);

// One step of a statement. The handler says what its rows and immediate mean.
struct Instruction {
  Handler run = nullptr;
  std::array<Row, 14> rows = {};
  Row guard = kNoRow;
  bool guard_negated = false;
  int64_t immediate = 0;
};

struct ByteRange {
  uint32_t start = 0;
  uint32_t size = 0;
};

struct Kernel {
  struct Constant {
    Row row;
    uint32_t value;
  };
  // Two rows that hold the address of the module's variable with that index.
  struct Variable {
    Row row;
    int index;
  };

  std::string_view name;
  std::vector<Instruction> code;
  std::vector<std::string_view> statements;  // The text of each instruction.
  int rows = kFirstFreeRow;
  std::vector<Constant> constants;
  std::vector<Variable> variables;

  std::vector<ByteRange> parameters;
  uint32_t parameter_bytes = 0;
  // Gaps part them, so that an overrun of one does not land in the next.
  std::vector<ByteRange> shared_variables;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_start = 0;
  uint32_t local_bytes = 0;
  int most_threads = 0;
  // Whether it may order its accesses to global memory without barriers.
  bool has_fence = false;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_KERNEL_H_
