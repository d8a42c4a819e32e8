#ifndef LOCKSTEP_MODELS_HUB_LISTING_H_
#define LOCKSTEP_MODELS_HUB_LISTING_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::hub {

// The JSON that says which files a model has.

// As the hub describes it. Nothing here has been checked but the size.
struct RemoteFile {
  int64_t size = 0;
  std::string git_sha1;
  std::string sha256;    // Only large files, kept outside Git, have these two.
  std::string xet_hash;  // Kept for huggingface_hub.

  // Its name among the cache's blobs.
  const std::string& hash() const { return sha256.empty() ? git_sha1 : sha256; }
};

// All the files of one commit, by path.
using Listing = std::map<std::string, RemoteFile, std::less<>>;

// Reads the hub's answer about a revision.
absl::StatusOr<std::string> ParseCommit(std::string_view text);

// Adds the files on one page of the hub's answer about a tree.
absl::Status ParseTreePage(std::string_view text, Listing& listing);

// The form in which huggingface_hub keeps a listing in the cache.
std::string FormatCachedListing(const Listing& listing);
absl::StatusOr<Listing> ReadCachedListing(const std::filesystem::path& path);

// The files that a model.safetensors.index.json names, each a safe path.
absl::StatusOr<std::set<std::string>> ReadShardNames(
    const std::filesystem::path& index);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_LISTING_H_
