// What libFuzzer calls. The flag --target=NAME, which it ignores, picks one of
// kFuzzTargets.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "core/json.h"
#include "core/logging.h"
#include "nlohmann/json.hpp"
#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Json = nlohmann::ordered_json;

const lockstep::testing::FuzzTarget* chosen_target = nullptr;

std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

void ListValues(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& child : value) ListValues(child, values);
}

std::string MutateText(std::string text) {
  const size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size,
                               text.size()));
  return text;
}

// Changes one value, where a change to the bytes would mostly break the syntax.
void MutateJson(Json& root, std::minstd_rand& random) {
  constexpr std::array<double, 7> kEdges = {-1,     0.5,    0x1p22 - 1, 0x1p31,
                                            0x1p55, 0x1p63, 1e300};
  std::vector<Json*> values;
  ListValues(root, values);
  Json& value = *values[random() % values.size()];
  const Json other = *values[random() % values.size()];
  const bool remove = random() % 2 == 0;
  if (random() % 4 == 0 || value.is_null()) {
    value = other;
  } else if (value.is_string()) {
    value = MutateText(value.get<std::string>());
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_number()) {
    value = remove ? Json(kEdges[random() % kEdges.size()])
                   : Json(uint64_t{random() % 32} << (random() % 8 / 7 * 53));
  } else if (remove && !value.empty()) {
    value.erase(std::next(value.begin(), random() % value.size()));
  } else if (value.is_array()) {
    value.push_back(other);
  } else {
    value[MutateText("")] = other;
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer declares it.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  lockstep::InitLogging("fuzz", lockstep::LogLevel::kError);
  for (const auto& target : lockstep::testing::kFuzzTargets) {
    const std::string flag = "--target=" + std::string(target.name);
    if (std::ranges::count(std::span(*argv, *argc), flag) > 0) {
      chosen_target = &target;
      return 0;
    }
  }
  std::fputs("pass --target=NAME, a folder of tests/fuzz/seeds\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target->run(AsText(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view text = AsText(data, size);
  if (text.starts_with("{\"") && random() % 4 != 0) {
    if (auto json = lockstep::ParseOrderedJson(text, lockstep::kMaxJsonDepth);
        json.ok()) {
      MutateJson(*json, random);
      const std::string mutated =
          json->dump(-1, ' ', false, Json::error_handler_t::ignore);
      if (mutated.size() <= max_size) {
        std::ranges::copy(mutated, data);
        return mutated.size();
      }
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
