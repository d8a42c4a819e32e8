#ifndef LOCKSTEP_SERVICES_TEXT_STOP_STRINGS_H_
#define LOCKSTEP_SERVICES_TEXT_STOP_STRINGS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// Looks for stop strings in a text that arrives in pieces, at a cost for each
// byte that does not depend on their length. A copy shares their tables.
// Thread-compatible.
class StopStrings {
 public:
  struct Result {
    // How many more bytes are known to come before any stop string.
    size_t cleared = 0;
    // The first to be completed, and of several the longest. Empty if none is.
    std::string_view match;
  };

  StopStrings() = default;
  // None of `strings` is empty.
  explicit StopStrings(const std::vector<std::string>& strings);

  // Unless the text `may_stop` yet, a stop string that it completes is passed
  // over. Do not call it after a match.
  Result Push(std::string_view text, bool may_stop);

  // The bytes at the end of the text that may begin a stop string.
  size_t held() const { return held_; }

 private:
  // A string with its Knuth-Morris-Pratt table.
  struct Pattern {
    explicit Pattern(std::string string);

    // How much of it ends a text that ended with `matched` bytes of it, and
    // then had `c`.
    uint32_t Advance(uint32_t matched, char c) const;

    std::string text;
    // By length: the longest proper prefix that ends that much of `text`.
    std::vector<uint32_t> border;
  };

  std::shared_ptr<const std::vector<Pattern>> patterns_;
  std::vector<uint32_t> matched_;  // By pattern.
  size_t held_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_STOP_STRINGS_H_
