#include "worker/page_pool.h"

#include <algorithm>

#include "core/logging.h"

namespace lockstep {

using ops::DivideRoundingUp;
using ops::kPageTokens;

bool PagePool::Lease::Start(std::span<const TokenId> tokens, bool reuse) {
  CHECK(pages_.empty() && !tokens.empty());
  int64_t needed = DivideRoundingUp(std::ssize(tokens), kPageTokens);
  for (; reuse; ++published_) {
    const std::optional<PageId> found = FindNext(tokens);
    if (!found) break;
    pages_.push_back(*found);
    // Sharing a page that nobody leases also takes it from the available ones.
    if (pool_.pages_[*found].leases > 0) --needed;
  }
  if (needed > pool_.Available()) {
    pages_.clear();
    published_ = 0;
    return false;
  }
  for (const PageId id : pages_) pool_.Share(id);
  CHECK(GrowTo(std::ssize(tokens)));
  return true;
}

int PagePool::Lease::Reuse(std::span<const TokenId> tokens) {
  while (const std::optional<PageId> found = FindNext(tokens)) {
    Replace(published_++, *found);
  }
  return static_cast<int>(published_ * kPageTokens);
}

std::optional<PageId> PagePool::Lease::FindNext(
    std::span<const TokenId> tokens) const {
  if (published_ >= (tokens.size() - 1) / kPageTokens) return std::nullopt;
  const auto found = pool_.published_.find(
      pool_.ContentsAfter(pages().first(published_), tokens));
  if (found == pool_.published_.end()) return std::nullopt;
  return found->second;
}

void PagePool::Lease::Replace(size_t index, PageId shared) {
  pool_.Share(shared);
  pool_.Drop(std::exchange(pages_[index], shared));
}

bool PagePool::Lease::GrowTo(int64_t tokens) {
  int64_t missing = DivideRoundingUp(tokens, kPageTokens) - std::ssize(pages_);
  if (missing > pool_.Available()) return false;
  for (; missing > 0; --missing) pages_.push_back(pool_.TakeBlank());
  return true;
}

void PagePool::Lease::Publish(std::span<const TokenId> computed) {
  for (; published_ < computed.size() / kPageTokens; ++published_) {
    const PageId id = pages_[published_];
    const auto [entry, is_new] = pool_.published_.emplace(
        pool_.ContentsAfter(pages().first(published_), computed), id);
    if (is_new) {
      pool_.pages_[id].serial = ++pool_.last_serial_;
      pool_.pages_[id].contents = entry->first;
    } else {
      // Another sequence computed the same tokens, and so the same bits.
      Replace(published_, entry->second);
    }
  }
}

void PagePool::Lease::Release() {
  // Last page first, so that a prefix outlives what follows it.
  for (; !pages_.empty(); pages_.pop_back()) pool_.Drop(pages_.back());
  published_ = 0;
}

PagePool::Census PagePool::TakeCensus() const {
  return {.leased = std::ranges::count_if(
              pages_, [](const Page& page) { return page.leases > 0; }),
          .cached = std::ssize(cached_),
          .free = Available() - std::ssize(cached_)};
}

int64_t PagePool::Available() const {
  return capacity_ - std::ssize(pages_) + std::ssize(free_) +
         std::ssize(cached_);
}

PagePool::Contents PagePool::ContentsAfter(
    std::span<const PageId> earlier, std::span<const TokenId> tokens) const {
  Contents contents;
  contents.first = earlier.empty() ? 0 : pages_[earlier.back()].serial;
  std::ranges::copy(tokens.subspan(earlier.size() * kPageTokens, kPageTokens),
                    contents.second.begin());
  return contents;
}

PageId PagePool::TakeBlank() {
  PageId id = 0;
  if (!free_.empty()) {
    id = free_.back();
    free_.pop_back();
  } else if (std::ssize(pages_) < capacity_) {
    id = static_cast<PageId>(pages_.size());
    pages_.emplace_back();
  } else {
    id = cached_.front();
    cached_.pop_front();
    published_.erase(pages_[id].contents);
  }
  pages_[id] = {.leases = 1};
  return id;
}

void PagePool::Share(PageId id) {
  Page& page = pages_[id];
  if (page.leases++ == 0) cached_.erase(page.place_in_cached);
}

void PagePool::Drop(PageId id) {
  Page& page = pages_[id];
  if (--page.leases > 0) return;
  if (page.serial == 0) {
    free_.push_back(id);
  } else {
    page.place_in_cached = cached_.insert(cached_.end(), id);
  }
}

}  // namespace lockstep
