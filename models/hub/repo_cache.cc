#include "models/hub/repo_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/hub/names.h"
#include "models/hub/progress.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kElsewhere = "or set HF_HUB_CACHE to another folder";

absl::Status MakeFolders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return absl::OkStatus();
  errno = error.value();
  return WriteError(folder);
}

// Has `create` make a file in `scratch`, then moves it to `path`. Tools that
// list refs/ or a snapshot thus never meet the temporary one.
absl::Status Replace(const fs::path& path, const fs::path& scratch,
                     absl::FunctionRef<absl::Status(const fs::path&)> create) {
  RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  std::random_device random;
  const fs::path temporary =
      scratch / absl::StrFormat(".%08x%08x.tmp", random(), random());
  absl::Status status = create(temporary);
  if (status.ok() && rename(temporary.c_str(), path.c_str()) != 0) {
    status = WriteError(path);
  }
  if (!status.ok()) unlink(temporary.c_str());
  return status;
}

absl::Status WriteNewFile(const fs::path& path, std::string_view content) {
  const FileDescriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) return WriteError(path);
  return WriteAt(file, path, 0, content);
}

}  // namespace

RepoCache::RepoCache(const fs::path& cache, std::string_view id)
    : folder_(cache / absl::StrReplaceAll(absl::StrFormat("models/%s", id),
                                          {{"/", "--"}})),
      locks_(cache / ".locks" / folder_.filename()) {}

fs::path RepoCache::Blob(std::string_view hash) const {
  return folder_ / "blobs" / hash;
}

fs::path RepoCache::Snapshot(std::string_view commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::ListingFile(std::string_view commit) const {
  return folder_ / "trees" / absl::StrFormat("%s.json", commit);
}

std::optional<std::string> RepoCache::FindCommit(
    std::string_view revision) const {
  if (IsHash(revision, kSha1Digits)) return std::string(revision);
  std::string commit =
      ReadTextFile(folder_ / "refs" / revision, /*max_bytes=*/256).value_or("");
  absl::StripAsciiWhitespace(&commit);
  if (!IsHash(commit, kSha1Digits)) return std::nullopt;
  return commit;
}

std::optional<Listing> RepoCache::FindListing(std::string_view commit) const {
  absl::StatusOr<Listing> listing = ReadCachedListing(ListingFile(commit));
  if (!listing.ok()) return std::nullopt;
  return *std::move(listing);
}

bool RepoCache::IsKnownAbsent(std::string_view commit,
                              std::string_view path) const {
  return SizeOfFile(folder_ / ".no_exist" / commit / path).has_value();
}

absl::StatusOr<FileDescriptor> RepoCache::LockBlob(
    std::string_view hash) const {
  RETURN_IF_ERROR(MakeFolders(Blob(hash).parent_path()));
  RETURN_IF_ERROR(MakeFolders(locks_));
  const fs::path path = locks_ / absl::StrFormat("%s.lock", hash);
  FileDescriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664));
  if (!lock.valid()) return WriteError(path);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return WriteError(path);
  LogInfo("waiting for the process that holds %s", path.native());
  while (flock(lock.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return WriteError(path);
  }
  return lock;
}

absl::Status RepoCache::CheckRoom(int64_t bytes) const {
  std::error_code error;
  const fs::space_info space = fs::space(folder_ / "blobs", error);
  // Some network file systems do not say. A write will, if there is no room.
  if (error || space.capacity == 0 ||
      std::cmp_less_equal(bytes, space.available)) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kResourceExhausted,
               "the download needs %s, but the disk of %s has %s free; make "
               "room, %s",
               FormatBytes(bytes), folder_.parent_path().native(),
               FormatBytes(static_cast<int64_t>(space.available)), kElsewhere);
}

absl::Status RepoCache::Link(std::string_view commit, std::string_view path,
                             std::string_view hash) const {
  const fs::path link = Snapshot(commit) / path;
  // Relative, so that the cache can be moved or mounted elsewhere.
  const fs::path target = Blob(hash).lexically_relative(link.parent_path());
  return Replace(link, folder_, [&](const fs::path& temporary) {
    if (symlink(target.c_str(), temporary.c_str()) != 0)
      return WriteError(link);
    return absl::OkStatus();
  });
}

absl::Status RepoCache::SaveListing(std::string_view commit,
                                    const Listing& listing) const {
  return Replace(ListingFile(commit), folder_, [&](const fs::path& temporary) {
    return WriteNewFile(temporary, FormatCachedListing(listing));
  });
}

absl::Status RepoCache::SaveRevision(std::string_view revision,
                                     std::string_view commit) const {
  if (FindCommit(revision) == commit) return absl::OkStatus();
  return Replace(folder_ / "refs" / revision, folder_,
                 [&](const fs::path& temporary) {
                   return WriteNewFile(temporary, commit);
                 });
}

std::optional<int64_t> SizeOfFile(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) return std::nullopt;
  return static_cast<int64_t>(size);
}

absl::Status WriteAt(const FileDescriptor& file, const fs::path& path,
                     int64_t position, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(file.get(), bytes.data(), bytes.size(), position);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return WriteError(path);
    bytes.remove_prefix(count);
    position += count;
  }
  return absl::OkStatus();
}

absl::Status WriteError(const fs::path& path) {
  const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  const absl::Status reason = ErrnoError(path.native());
  return Error(is_full ? absl::StatusCode::kResourceExhausted
                       : absl::StatusCode::kFailedPrecondition,
               "cannot write %s; %s, %s", reason.message(),
               is_full ? "make room" : "make the cache writable", kElsewhere);
}

}  // namespace lockstep::hub
