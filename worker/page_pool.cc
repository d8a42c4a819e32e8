#include "worker/page_pool.h"

#include <algorithm>
#include <utility>

#include "core/logging.h"

namespace lockstep {

using ops::DivideRoundingUp;
using ops::kPageTokens;

bool PagePool::Lease::Start(std::span<const TokenId> tokens,
                            Resumable resumable) {
  CHECK(pages_.empty() && !tokens.empty());
  Followers found = FindFollowers(tokens, resumable);
  // Sharing a page that nobody leases also takes it from the available ones.
  const int64_t needed =
      DivideRoundingUp(std::ssize(tokens), kPageTokens) -
      std::ranges::count_if(found.reusable, [this](PageId id) {
        return pool_.pages_[id].leases > 0;
      });
  if (needed > pool_.Available()) return false;
  pages_ = std::move(found.reusable);
  published_ = pages_.size();
  for (const PageId id : pages_) pool_.Share(id);
  CHECK(GrowTo(std::ssize(tokens)));
  return true;
}

PagePool::Match PagePool::Lease::Reuse(std::span<const TokenId> tokens,
                                       Resumable resumable) {
  const Followers found = FindFollowers(tokens, resumable);
  const auto cached =
      static_cast<int>((published_ + found.count) * kPageTokens);
  for (const PageId id : found.reusable) Replace(published_++, id);
  return {.reused = published_tokens(), .cached = cached};
}

PagePool::Lease::Followers PagePool::Lease::FindFollowers(
    std::span<const TokenId> tokens, Resumable resumable) const {
  std::vector<PageId> pages;
  size_t reusable = 0;
  PrefixId last = prefix();
  for (size_t i = published_; i < (tokens.size() - 1) / kPageTokens; ++i) {
    const auto found =
        pool_.published_.find(ContentsOf(i, last, tokens, images_));
    if (found == pool_.published_.end()) break;
    pages.push_back(found->second);
    last = pool_.pages_[found->second].prefix;
    if (resumable(last)) reusable = pages.size();
  }
  const size_t count = pages.size();
  pages.resize(reusable);
  return {std::move(pages), count};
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
        ContentsOf(published_, prefix(), computed, images_), id);
    if (is_new) {
      pool_.pages_[id].prefix = ++pool_.last_prefix_;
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

PagePool::Contents PagePool::ContentsOf(size_t index, PrefixId earlier,
                                        std::span<const TokenId> tokens,
                                        std::span<const PlacedImage> images) {
  const auto begin = static_cast<int64_t>(index) * kPageTokens;
  Contents contents;
  auto& [before, own_tokens, own_images] = contents;
  before = earlier;
  std::ranges::copy(tokens.subspan(begin, kPageTokens), own_tokens.begin());
  for (const PlacedImage& image : ImagesFrom(images, begin)) {
    if (image.begin >= begin + kPageTokens) break;
    if (image.begin < begin) continue;  // `earlier` stands for it.
    own_images += static_cast<char>(image.begin - begin);
    const ImageDigest& digest = image.pixels->digest();
    own_images.append(digest.begin(), digest.end());
  }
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
    states_.Forget(pages_[id].prefix);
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
  if (page.prefix == 0) {
    free_.push_back(id);
  } else {
    page.place_in_cached = cached_.insert(cached_.end(), id);
  }
}

}  // namespace lockstep
