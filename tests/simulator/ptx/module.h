#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_MODULE_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_MODULE_H_

#include <string>
#include <string_view>
#include <vector>

#include "tests/simulator/ptx/syntax.h"

namespace lockstep::simulator {

// A kernel whose body is still text.
struct Entry {
  std::string_view name;
  std::vector<Declaration> parameters;
  int most_threads = 1024;
  std::string_view body;
};

// The top level of one file's PTX, whose text must outlive it.
struct Module {
  std::vector<Declaration> variables;
  std::vector<Entry> entries;
  std::string error;  // Empty if all was understood.
};

Module ParseModule(std::string_view ptx);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_MODULE_H_
