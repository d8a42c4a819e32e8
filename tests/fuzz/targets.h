#ifndef LOCKSTEP_TESTS_FUZZ_TARGETS_H_
#define LOCKSTEP_TESTS_FUZZ_TARGETS_H_

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::testing {

// Each runs a parser on any bytes, and ends the process if it breaks a promise.
// It returns whether the parser accepted the input.
bool FuzzSafetensors(std::string_view input);
bool FuzzTokenizerJson(std::string_view input);
bool FuzzTokenizerModel(std::string_view input);
bool FuzzTokenizerText(std::string_view input);
bool FuzzChatTemplate(std::string_view input);
bool FuzzToolCalls(std::string_view input);
bool FuzzImage(std::string_view input);

struct FuzzTarget {
  std::string_view name;  // Also that of its seeds' folder and its dictionary.
  bool (*run)(std::string_view input);
};

inline constexpr std::array kFuzzTargets = {
    FuzzTarget{"safetensors", FuzzSafetensors},
    FuzzTarget{"tokenizer_json", FuzzTokenizerJson},
    FuzzTarget{"tokenizer_model", FuzzTokenizerModel},
    FuzzTarget{"tokenizer_text", FuzzTokenizerText},
    FuzzTarget{"chat_template", FuzzChatTemplate},
    FuzzTarget{"tool_calls", FuzzToolCalls},
    FuzzTarget{"image", FuzzImage},
};

// The name and the bytes of each of a target's seeds, sorted by name.
std::vector<std::pair<std::string, std::string>> ReadSeeds(
    std::string_view target);

bool IsUtf8(std::string_view text);

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_FUZZ_TARGETS_H_
