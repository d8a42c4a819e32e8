#include "models/hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <vector>

#include "absl/strings/escaping.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/hub/names.h"
#include "models/hub/progress.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

// Hashes what is on disk, in the way that `file.hash()` was made.
absl::StatusOr<std::string> HashOnDisk(const fs::path& path,
                                       const RemoteFile& file) {
  const FileDescriptor input(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input.valid()) return ErrnoError(path.native());
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool in_git = file.sha256.empty();
  CHECK(hash != nullptr);
  CHECK(EVP_DigestInit(hash.get(), in_git ? EVP_sha1() : EVP_sha256()) == 1);
  if (in_git) {
    const std::string header = absl::StrFormat("blob %d%c", file.size, '\0');
    EVP_DigestUpdate(hash.get(), header.data(), header.size());
  }
  std::vector<char> block(size_t{1} << 20);
  while (const ssize_t count = read(input.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError(path.native());
    EVP_DigestUpdate(hash.get(), block.data(), count);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(hash.get(), digest.data(), &size);
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest.data()), size});
}

// Downloads one blob, whose lock the caller holds.
struct BlobDownload {
  absl::Status Run() const {
    const int64_t kept = SizeOfFile(partial).value_or(0);
    const int64_t offset = kept <= file.size ? kept : 0;
    absl::Status status = FillAndCheck(offset);
    if (absl::IsDataLoss(status) && offset > 0) {
      LogWarning("the part of %s on disk was damaged; starting again", path);
      status = FillAndCheck(0);
    }
    if (absl::IsDataLoss(status)) unlink(partial.c_str());
    RETURN_IF_ERROR(status);
    const fs::path blob = cache.Blob(file.hash());
    if (rename(partial.c_str(), blob.c_str()) != 0) return WriteError(blob);
    return absl::OkStatus();
  }

  absl::Status FillAndCheck(int64_t offset) const {
    RETURN_IF_ERROR(Fill(offset));
    ASSIGN_OR_RETURN(const std::string hash, HashOnDisk(partial, file));
    if (hash == file.hash()) return absl::OkStatus();
    return Error(absl::StatusCode::kDataLoss,
                 "the download has the hash %s, not %s; try again, and check "
                 "any proxy or mirror",
                 hash, file.hash());
  }

  absl::Status Fill(int64_t offset) const {
    const FileDescriptor output(
        open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!output.valid() || ftruncate(output.get(), offset) != 0) {
      return WriteError(partial);
    }
    RETURN_IF_ERROR(cache.CheckRoom(file.size - offset));
    Progress progress(path, offset, file.size);
    RETURN_IF_ERROR(remote.Read(commit, path, offset, file.size,
                                [&](int64_t position, std::string_view bytes) {
                                  progress.Update(position + std::ssize(bytes));
                                  return WriteAt(output, partial, position,
                                                 bytes);
                                }));
    // Otherwise a power cut could leave a blob that has its name but no data.
    if (fsync(output.get()) != 0) return WriteError(partial);
    return absl::OkStatus();
  }

  RemoteRepo& remote;
  const RepoCache& cache;
  const std::string& commit;
  const std::string& path;
  const RemoteFile& file;
  fs::path partial = cache.Blob(file.hash() + ".incomplete");
};

}  // namespace

absl::Status Download(RemoteRepo& remote, const RepoCache& cache,
                      const std::string& commit, const std::string& path,
                      const RemoteFile& file) {
  if (!IsHash(file.hash(), file.sha256.empty() ? kSha1Digits : kSha256Digits)) {
    // The hub hides the hashes of a gated model from those without access.
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the hub gives \"%s\" in place of its hash; if the model is "
                 "gated, check HF_TOKEN",
                 Printable(file.hash()));
  }
  ASSIGN_OR_RETURN(const FileDescriptor lock, cache.LockBlob(file.hash()));
  if (SizeOfFile(cache.Blob(file.hash())) != file.size) {
    RETURN_IF_ERROR((BlobDownload{remote, cache, commit, path, file}.Run()));
  }
  return cache.Link(commit, path, file.hash());
}

}  // namespace lockstep::hub
