#ifndef LOCKSTEP_MODELS_HUB_REPO_CACHE_H_
#define LOCKSTEP_MODELS_HUB_REPO_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/file.h"
#include "models/hub/listing.h"

namespace lockstep::hub {

// One model's part of the cache that huggingface_hub defines:
//
//   models--OWNER--NAME/blobs/HASH             a file's content
//                       snapshots/COMMIT/PATH  a link to a blob
//                       refs/REVISION          the commit of a branch or tag
//                       trees/COMMIT.json      the files that a commit has
//                       .no_exist/COMMIT/PATH  a file that it is known to lack
//   .locks/models--OWNER--NAME/HASH.lock       held while a blob is written
//
// Every name passed in must have passed its check in names.h. Reading writes
// nothing, so a read-only cache works.
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, std::string_view id);

  std::filesystem::path Blob(std::string_view hash) const;
  std::filesystem::path Snapshot(std::string_view commit) const;

  std::optional<std::string> FindCommit(std::string_view revision) const;
  std::optional<Listing> FindListing(std::string_view commit) const;
  bool IsKnownAbsent(std::string_view commit, std::string_view path) const;

  // Waits for any other process that is writing the blob. The lock lasts as
  // long as the descriptor, and the blob's folder exists from then on.
  absl::StatusOr<FileDescriptor> LockBlob(std::string_view hash) const;

  // Fails unless the blobs' disk has room for `bytes` more.
  absl::Status CheckRoom(int64_t bytes) const;

  // Each of these replaces one file atomically.
  absl::Status Link(std::string_view commit, std::string_view path,
                    std::string_view hash) const;
  absl::Status SaveListing(std::string_view commit,
                           const Listing& listing) const;
  absl::Status SaveRevision(std::string_view revision,
                            std::string_view commit) const;

 private:
  std::filesystem::path ListingFile(std::string_view commit) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// The size of a regular file, through any links.
std::optional<int64_t> SizeOfFile(const std::filesystem::path& path);

// Writes all of `bytes` at `position` of `file`, which is open at `path`.
absl::Status WriteAt(const FileDescriptor& file,
                     const std::filesystem::path& path, int64_t position,
                     std::string_view bytes);

// The current `errno`, from a write to `path`, with what to do about it.
absl::Status WriteError(const std::filesystem::path& path);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_REPO_CACHE_H_
