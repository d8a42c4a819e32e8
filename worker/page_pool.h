#ifndef LOCKSTEP_WORKER_PAGE_POOL_H_
#define LOCKSTEP_WORKER_PAGE_POOL_H_

#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/token.h"
#include "ops/layouts.h"
#include "worker/placed_image.h"
#include "worker/state_pool.h"

namespace lockstep {

using PageId = int32_t;

// Hands out the pages of the KV cache, and remembers what full pages hold, so
// that sequences with the same prefix share them. It touches no tensor.
//
// A page is leased, cached (no lease, but its contents can be found), or free.
// Thread-compatible.
class PagePool {
 public:
  // Whether a sequence can go on from the end of a prefix that is cached.
  using Resumable = absl::FunctionRef<bool(PrefixId)>;

  // In tokens from the start of a sequence.
  struct Match {
    int reused = 0;  // What the lease's published pages hold.
    int cached = 0;  // What any published pages hold.
  };

  // The pages of one sequence, in order. Destroying it releases them.
  class Lease {
   public:
    // The sequence's `images` must outlive it.
    Lease(PagePool& pool, std::span<const PlacedImage> images)
        : pool_(pool), images_(images) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { Release(); }

    std::span<const PageId> pages() const { return pages_; }
    // What its published pages hold.
    int published_tokens() const {
      return static_cast<int>(published_ * ops::kPageTokens);
    }
    PrefixId prefix() const {
      return published_ == 0 ? 0 : pool_.pages_[pages_[published_ - 1]].prefix;
    }

    // For an empty lease: takes pages for all of `tokens`, or none if too few
    // are available. It shares what pages Reuse() would.
    bool Start(std::span<const TokenId> tokens, Resumable resumable);

    // Swaps pages that are yet to be filled for published ones with the same
    // `tokens`, short of the last token, whose logits are needed, as far as the
    // longest prefix that is `resumable`. So no step writes a published page.
    Match Reuse(std::span<const TokenId> tokens, Resumable resumable);

    // Makes room for `tokens` tokens. False if too few pages are available.
    bool GrowTo(int64_t tokens);

    // Lets others find the pages that the `computed` tokens fill.
    void Publish(std::span<const TokenId> computed);

    void Release();

   private:
    // The published pages that could follow the lease's published ones.
    struct Followers {
      std::vector<PageId> reusable;
      size_t count = 0;  // With those past the last resumable prefix.
    };

    Followers FindFollowers(std::span<const TokenId> tokens,
                            Resumable resumable) const;
    void Replace(size_t index, PageId shared);

    PagePool& pool_;
    const std::span<const PlacedImage> images_;
    std::vector<PageId> pages_;
    size_t published_ = 0;
  };

  struct Census {
    int64_t leased = 0;
    int64_t cached = 0;
    int64_t free = 0;
  };

  // A page that is evicted takes its snapshot in `states` with it.
  PagePool(int64_t pages, StatePool& states)
      : capacity_(pages), states_(states) {}

  int64_t leased() const { return capacity_ - Available(); }
  int64_t cached() const { return std::ssize(cached_); }

  // Counts the pages one by one, for audits.
  Census TakeCensus() const;

 private:
  // The prefix before the page (0 for none), its own tokens, and the place and
  // digest of each image that begins in it.
  // Whole tokens are compared, so no hash collision can mix up two prompts.
  using Contents =
      std::tuple<PrefixId, std::array<TokenId, ops::kPageTokens>, std::string>;

  struct Page {
    int leases = 0;
    PrefixId prefix = 0;  // The one that it ends. 0 if not published.
    Contents contents;
    std::list<PageId>::iterator place_in_cached;
  };

  int64_t Available() const;
  static Contents ContentsOf(size_t index, PrefixId earlier,
                             std::span<const TokenId> tokens,
                             std::span<const PlacedImage> images);
  PageId TakeBlank();
  void Share(PageId id);
  void Drop(PageId id);

  const int64_t capacity_;
  StatePool& states_;
  // Grows as pages are first used, and freed ones are reused before that, so
  // the cache's memory is committed only as it is needed.
  std::vector<Page> pages_;
  std::vector<PageId> free_;
  std::list<PageId> cached_;  // The next to be evicted comes first.
  absl::flat_hash_map<Contents, PageId> published_;
  PrefixId last_prefix_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_PAGE_POOL_H_
