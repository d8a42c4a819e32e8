#ifndef LOCKSTEP_OPS_HANDLE_H_
#define LOCKSTEP_OPS_HANDLE_H_

#include <optional>

namespace lockstep::ops {

class Stream;
class Workspace;

// Where an operator call runs. Neither member is owned, and both belong to the
// device of the call's tensors.
struct Handle {
  // Null stands for the device's default. On the CPU that is the calling
  // thread alone.
  Stream* stream = nullptr;
  // Scratch memory. Null stands for one that the calling thread keeps.
  Workspace* workspace = nullptr;
};

// Which implementation an operator call uses.
struct Config {
  // Unset picks the tuned slot, or the reference on a device that has none.
  std::optional<int> implementation_index;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_HANDLE_H_
