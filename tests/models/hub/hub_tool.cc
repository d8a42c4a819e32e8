// Lets Python tests call LocateModel():
//
//   hub_tool MODEL [--without-weights]
//
// It prints the model's name and its folder, on a line each.

#include <iostream>
#include <span>

#include "models/hub/hub.h"

int main(int argc, char** argv) {
  const std::span<char*> arguments(argv + 1, argv + argc);
  if (arguments.empty()) return 2;
  const bool with_weights =
      std::string_view(arguments.back()) != "--without-weights";
  const auto location = lockstep::LocateModel(
      arguments.front(), with_weights ? lockstep::ModelFiles::kAll
                                      : lockstep::ModelFiles::kWithoutWeights);
  if (!location.ok()) {
    std::cerr << location.status() << '\n';
    return 1;
  }
  std::cout << location->name << '\n' << location->folder.native() << '\n';
  return 0;
}
