#ifndef LOCKSTEP_OPS_PYTHON_GIL_H_
#define LOCKSTEP_OPS_PYTHON_GIL_H_

#include <cxxabi.h>
#include <unistd.h>

#include "nanobind/nanobind.h"

namespace lockstep::ops::python {

// Lets other threads run Python while it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      // The interpreter is ending, and would end this daemon thread by
      // unwinding it, which aborts the process. So it waits for the exit.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <typename Work>
auto WithoutGil(const Work& work) {
  const ReleasedGil released;
  return work();
}

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_GIL_H_
