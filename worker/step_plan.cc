#include "worker/step_plan.h"

#include <algorithm>
#include <type_traits>

#include "core/logging.h"

namespace lockstep {
namespace {

constexpr size_t kWordBytes = sizeof(int32_t);

template <typename T>
size_t WordsIn(const std::vector<T>& items) {
  return (items.size() * sizeof(T) + kWordBytes - 1) / kWordBytes;
}

template <typename T>
void Append(const std::vector<T>& items, std::vector<int32_t>& words) {
  static_assert(std::is_trivially_copyable_v<T>);
  words.push_back(static_cast<int32_t>(items.size()));
  const size_t start = words.size();
  words.resize(start + WordsIn(items));
  std::ranges::copy(
      std::as_bytes(std::span(items)),
      std::as_writable_bytes(std::span(words).subspan(start)).begin());
}

template <typename T>
void Take(std::span<const int32_t>& words, std::vector<T>& items) {
  CHECK(!words.empty());
  items.resize(words.front());
  const size_t count = WordsIn(items);
  CHECK(count < words.size());
  std::ranges::copy(
      std::as_bytes(words.subspan(1)).first(items.size() * sizeof(T)),
      std::as_writable_bytes(std::span(items)).begin());
  words = words.subspan(1 + count);
}

}  // namespace

void StepPlan::Clear() {
  chunks.clear();
  tokens.clear();
  pages.clear();
  history.clear();
  biases.clear();
  pixels.clear();
}

void StepPlan::Encode(std::vector<int32_t>& words) const {
  words.clear();
  Append(chunks, words);
  Append(tokens, words);
  Append(pages, words);
  Append(history, words);
  Append(biases, words);
  Append(pixels, words);
}

void StepPlan::Decode(std::span<const int32_t> words) {
  Take(words, chunks);
  Take(words, tokens);
  Take(words, pages);
  Take(words, history);
  Take(words, biases);
  Take(words, pixels);
}

}  // namespace lockstep
