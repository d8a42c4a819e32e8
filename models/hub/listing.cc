#include "models/hub/listing.h"

#include "core/json.h"
#include "core/status_macros.h"
#include "models/hub/names.h"
#include "nlohmann/json.hpp"

namespace lockstep::hub {
namespace {

using nlohmann::json;

constexpr int kCachedListingVersion = 1;

// Null if `object` is not one, or lacks the key.
const json& Member(const json& object, const char* key) {
  static const json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string StringMember(const json& object, const char* key) {
  const json& value = Member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

absl::StatusOr<int64_t> FileSize(const json& entry) {
  constexpr uint64_t kMaxSize = uint64_t{1} << 56;
  const json& size = Member(entry, "size");
  if (!size.is_number_unsigned() || size.get<uint64_t>() > kMaxSize) {
    return Invalid("a file has no valid size");
  }
  return size.get<int64_t>();
}

}  // namespace

absl::StatusOr<std::string> ParseCommit(std::string_view text) {
  ASSIGN_OR_RETURN(const json info, ParseJson(text));
  std::string commit = StringMember(info, "sha");
  if (!IsHash(commit, kSha1Digits)) {
    return Invalid("\"%s\" is not a commit hash", Printable(commit));
  }
  return commit;
}

absl::Status ParseTreePage(std::string_view text, Listing& listing) {
  ASSIGN_OR_RETURN(const json page, ParseJson(text));
  if (!page.is_array()) return Invalid("expected a list of files");
  for (const json& entry : page) {
    if (StringMember(entry, "type") != "file") continue;
    ASSIGN_OR_RETURN(const int64_t size, FileSize(entry));
    listing[StringMember(entry, "path")] = {
        .size = size,
        .git_sha1 = StringMember(entry, "oid"),
        .sha256 = StringMember(Member(entry, "lfs"), "oid"),
        .xet_hash = StringMember(entry, "xetHash")};
  }
  return absl::OkStatus();
}

std::string FormatCachedListing(const Listing& listing) {
  json files = json::object();
  for (const auto& [path, file] : listing) {
    json& entry = files[path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_sha1;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (IsHash(file.xet_hash, kSha256Digits)) entry["xet_hash"] = file.xet_hash;
  }
  return json{{"format_version", kCachedListingVersion}, {"files", files}}.dump(
      1);
}

absl::StatusOr<Listing> ReadCachedListing(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const json cached, ReadJsonObject(path));
  const json& files = Member(cached, "files");
  if (Member(cached, "format_version") != kCachedListingVersion ||
      !files.is_object()) {
    return Invalid("%s: an unknown format", path.native());
  }
  Listing listing;
  for (const auto& [name, entry] : files.get_ref<const json::object_t&>()) {
    ASSIGN_OR_RETURN(const int64_t size, FileSize(entry));
    listing[name] = {.size = size,
                     .git_sha1 = StringMember(entry, "blob_id"),
                     .sha256 = StringMember(entry, "lfs_sha256"),
                     .xet_hash = StringMember(entry, "xet_hash")};
  }
  return listing;
}

absl::StatusOr<std::set<std::string>> ReadShardNames(
    const std::filesystem::path& index) {
  ASSIGN_OR_RETURN(const json content, ReadJsonObject(index));
  const json& weight_map = Member(content, "weight_map");
  if (!weight_map.is_object() || weight_map.empty()) {
    return Invalid("%s: weight_map names no shards", index.native());
  }
  std::set<std::string> names;
  for (const json& value : weight_map) {
    std::string name = value.is_string() ? value.get<std::string>() : "";
    if (!IsSafeRelativePath(name) || !name.ends_with(".safetensors")) {
      return Invalid("%s: \"%s\" is not a .safetensors file within the model",
                     index.native(), Printable(name));
    }
    names.insert(std::move(name));
  }
  return names;
}

}  // namespace lockstep::hub
