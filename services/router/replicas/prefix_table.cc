#include "services/router/replicas/prefix_table.h"

#include "absl/hash/hash.h"
#include "absl/types/span.h"

namespace lockstep::replicas {
namespace {

constexpr size_t kPrefixSlots = size_t{1} << 16;

}  // namespace

std::vector<uint64_t> HashPrefixes(const EngineRequest& request,
                                   int page_tokens) {
  std::vector<uint64_t> prefixes;
  if (page_tokens <= 0) return prefixes;
  uint64_t hash = 0;
  const absl::Span<const TokenId> tokens = request.prompt;
  auto image = request.images.begin();
  for (int end = page_tokens; end <= std::ssize(tokens); end += page_tokens) {
    hash = absl::HashOf(hash, tokens.subspan(end - page_tokens, page_tokens));
    for (; image != request.images.end() && image->position < end; ++image) {
      if (image->pixels) hash = absl::HashOf(hash, image->pixels->digest());
    }
    prefixes.push_back(hash);
  }
  return prefixes;
}

void PrefixTable::Remember(std::span<const uint64_t> prefixes) {
  if (prefixes.empty()) return;
  slots_.resize(kPrefixSlots);
  for (const uint64_t hash : prefixes) slots_[hash % kPrefixSlots] = hash;
}

// From the end, since a shorter prefix may have lost its slot.
size_t PrefixTable::KnownPages(std::span<const uint64_t> prefixes) const {
  if (slots_.empty()) return 0;
  for (size_t pages = prefixes.size(); pages > 0; --pages) {
    const uint64_t hash = prefixes[pages - 1];
    if (slots_[hash % kPrefixSlots] == hash) return pages;
  }
  return 0;
}

}  // namespace lockstep::replicas
