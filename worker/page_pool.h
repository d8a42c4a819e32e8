#ifndef LOCKSTEP_WORKER_PAGE_POOL_H_
#define LOCKSTEP_WORKER_PAGE_POOL_H_

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/token.h"
#include "ops/layouts.h"

namespace lockstep {

using PageId = int32_t;

// Hands out the pages of the KV cache, and remembers what full pages hold, so
// that sequences with the same prefix share them. It touches no tensor.
//
// A page is leased, cached (no lease, but its contents can be found), or free.
// Thread-compatible.
class PagePool {
 public:
  // The pages of one sequence, in order. Destroying it releases them.
  class Lease {
   public:
    explicit Lease(PagePool& pool) : pool_(pool) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { Release(); }

    std::span<const PageId> pages() const { return pages_; }

    // For an empty lease: takes pages for all of `tokens`, or none if too few
    // are available. With `reuse` it shares what pages it can.
    bool Start(std::span<const TokenId> tokens, bool reuse);

    // Swaps pages that are yet to be filled for published ones with the same
    // `tokens`, short of the last token, whose logits are needed. Returns how
    // many tokens the lease's published pages hold.
    int Reuse(std::span<const TokenId> tokens);

    // Makes room for `tokens` tokens. False if too few pages are available.
    bool GrowTo(int64_t tokens);

    // Lets others find the pages that the `computed` tokens fill.
    void Publish(std::span<const TokenId> computed);

    void Release();

   private:
    // The published page that could follow the published ones, if any.
    std::optional<PageId> FindNext(std::span<const TokenId> tokens) const;
    void Replace(size_t index, PageId shared);

    PagePool& pool_;
    std::vector<PageId> pages_;
    size_t published_ = 0;
  };

  struct Census {
    int64_t leased = 0;
    int64_t cached = 0;
    int64_t free = 0;
  };

  explicit PagePool(int64_t pages) : capacity_(pages) {}

  int64_t leased() const { return capacity_ - Available(); }
  int64_t cached() const { return std::ssize(cached_); }

  // Counts the pages one by one, for audits.
  Census TakeCensus() const;

 private:
  // The serial number of the page before it (0 for none), and its own tokens.
  // Whole tokens are compared, so no hash collision can mix up two prompts.
  using Contents = std::pair<uint64_t, std::array<TokenId, ops::kPageTokens>>;

  struct Page {
    int leases = 0;
    uint64_t serial = 0;  // Unique to these contents. 0 if not published.
    Contents contents;
    std::list<PageId>::iterator place_in_cached;
  };

  int64_t Available() const;
  Contents ContentsAfter(std::span<const PageId> earlier,
                         std::span<const TokenId> tokens) const;
  PageId TakeBlank();
  void Share(PageId id);
  void Drop(PageId id);

  const int64_t capacity_;
  // Grows as pages are first used, and freed ones are reused before that, so
  // the cache's memory is committed only as it is needed.
  std::vector<Page> pages_;
  std::vector<PageId> free_;
  std::list<PageId> cached_;  // The next to be evicted comes first.
  absl::flat_hash_map<Contents, PageId> published_;
  uint64_t last_serial_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_PAGE_POOL_H_
