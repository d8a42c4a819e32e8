// Asks a model one question: in this process or, given a router's address,
// through the `remote` backend.

#include <lockstep/lockstep.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: ask MODEL QUESTION [HOST:PORT]\n";
    return 2;
  }
  lockstep::LoadOptions options;
  if (argc == 4) options = {.backend = "remote", .address = argv[3]};

  const auto model = lockstep::LoadModel(argv[1], options);
  if (!model.ok()) {
    std::cerr << model.status() << '\n';
    return 1;
  }
  lockstep::TokenStream stream =
      (*model)->Chat({{"user", argv[2]}}, {.max_tokens = 40});
  for (const lockstep::Token& token : stream) {
    std::cout << token.text << std::flush;
  }
  std::cout << '\n';
  if (!stream.Err().ok()) {
    std::cerr << stream.Err() << '\n';
    return 1;
  }
  return 0;
}
