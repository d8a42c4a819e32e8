#include "services/text/stop_strings.h"

#include <algorithm>
#include <utility>

namespace lockstep {

StopStrings::Pattern::Pattern(std::string string)
    : text(std::move(string)), border(text.size() + 1) {
  for (size_t i = 1; i < text.size(); ++i) {
    border[i + 1] = Advance(border[i], text[i]);
  }
}

uint32_t StopStrings::Pattern::Advance(uint32_t matched, char c) const {
  while (matched > 0 && text[matched] != c) matched = border[matched];
  return text[matched] == c ? matched + 1 : 0;
}

StopStrings::StopStrings(const std::vector<std::string>& strings)
    : patterns_(std::make_shared<const std::vector<Pattern>>(strings.begin(),
                                                             strings.end())),
      matched_(strings.size()) {}

StopStrings::Result StopStrings::Push(std::string_view text, bool may_stop) {
  size_t uncleared = held_;
  for (const char c : text) {
    ++uncleared;
    held_ = 0;
    std::string_view match;
    for (size_t i = 0; i < matched_.size(); ++i) {
      const Pattern& pattern = (*patterns_)[i];
      uint32_t& matched = matched_[i];
      matched = pattern.Advance(matched, c);
      if (matched == pattern.text.size()) {
        if (matched > match.size()) match = pattern.text;
        matched = pattern.border[matched];
      }
      held_ = std::max<size_t>(held_, matched);
    }
    if (may_stop && !match.empty()) return {uncleared - match.size(), match};
  }
  return {.cleared = uncleared - held_};
}

}  // namespace lockstep
