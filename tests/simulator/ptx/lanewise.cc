#include "tests/simulator/ptx/lanewise.h"

#include <algorithm>

namespace lockstep::simulator {

const Operations& Operations::All() {
  static const Operations& all = *[] {
    auto* const operations = new Operations;
    AddIntegerOperations(*operations);
    AddRealOperations(*operations);
    return operations;
  }();
  return all;
}

void Operations::Add(const char* name, const char* types,
                     const Operation& operation) {
  for (std::string_view rest = types; !rest.empty();) {
    const std::string_view type = rest.substr(0, rest.find(' '));
    operations_[std::string(name).append(".").append(type)] = &operation;
    rest.remove_prefix(std::min(type.size() + 1, rest.size()));
  }
}

const Operation* Operations::Find(std::string_view spelling) const {
  const auto found = operations_.find(std::string(spelling));
  return found == operations_.end() ? nullptr : found->second;
}

}  // namespace lockstep::simulator
