#include "tests/fuzz/targets.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "models/tokenizer/unicode.h"

namespace lockstep::testing {

std::vector<std::pair<std::string, std::string>> ReadSeeds(
    std::string_view target) {
  std::vector<std::pair<std::string, std::string>> seeds;
  const auto folder = std::filesystem::path(LOCKSTEP_FUZZ_SEEDS) / target;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path(), std::ios::binary);
    seeds.emplace_back(entry.path().filename(),
                       std::string(std::istreambuf_iterator<char>(file), {}));
  }
  std::ranges::sort(seeds);
  return seeds;
}

bool IsUtf8(std::string_view text) { return tokenization::IsUtf8(text); }

}  // namespace lockstep::testing
