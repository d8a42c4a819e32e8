#include "models/hub/snapshot.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/hub/download.h"
#include "models/hub/listing.h"
#include "models/hub/remote_repo.h"
#include "models/hub/repo_cache.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
// A model may lack any of these.
constexpr std::array kTextFiles = {
    "generation_config.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "chat_template.jinja"};
// Wanted only of a model that has no tokenizer.json.
constexpr std::array kSentencePieceFiles = {"tokenizer.model",
                                            "added_tokens.json"};
// So few models have these that their absence is no reason to ask the hub.
constexpr std::array kProcessorFiles = {"processor_config.json",
                                        "preprocessor_config.json"};

// For when the cache will do if the hub does not answer.
constexpr Patience kBrief = {.attempts = 1, .timeout = std::chrono::seconds(2)};
constexpr int kAttempts = 5;

// One commit of a model, as far as the cache has it.
struct Snapshot {
  std::string commit;
  fs::path folder;
  // Older clients leave none. Then only the hub knows what else there is.
  std::optional<Listing> listing;

  const RemoteFile* Listed(const std::string& path) const {
    if (!listing) return nullptr;
    const auto found = listing->find(path);
    return found == listing->end() ? nullptr : &found->second;
  }

  // Weights of the wrong size do not count. Other files may have been edited on
  // purpose, as model cards sometimes advise.
  bool Has(const std::string& path) const {
    const std::optional<int64_t> size = SizeOfFile(folder / path);
    const RemoteFile* file = Listed(path);
    return size && (file == nullptr || !path.ends_with(".safetensors") ||
                    size == file->size);
  }

  std::vector<const char*> OptionalFiles() const {
    std::vector<const char*> paths(kTextFiles.begin(), kTextFiles.end());
    if (!Has("tokenizer.json") && Listed("tokenizer.json") == nullptr) {
      paths.insert(paths.end(), kSentencePieceFiles.begin(),
                   kSentencePieceFiles.end());
    }
    return paths;
  }

  // The files that are needed and not here, weights last. Shards are among
  // them only once their index is here.
  absl::StatusOr<std::vector<std::string>> Missing(ModelFiles files) const {
    std::vector<std::string> paths = {kConfig};
    for (const char* path : OptionalFiles()) {
      if (Listed(path) != nullptr) paths.emplace_back(path);
    }
    for (const char* path : kProcessorFiles) {
      if (Listed(path) != nullptr) paths.emplace_back(path);
    }
    if (files == ModelFiles::kAll) {
      const bool sharded =
          listing ? Listed(kWeights) == nullptr && Listed(kIndex) != nullptr
                  : !Has(kWeights) && Has(kIndex);
      paths.emplace_back(sharded ? kIndex : kWeights);
      if (sharded && Has(kIndex)) {
        ASSIGN_OR_RETURN(const auto shards, ReadShardNames(folder / kIndex));
        paths.insert(paths.end(), shards.begin(), shards.end());
      }
    }
    std::erase_if(paths, [this](const std::string& path) { return Has(path); });
    return paths;
  }
};

// What the cache alone can tell about a revision.
struct CacheState {
  fs::path folder;                    // Empty if the revision is unknown.
  std::vector<std::string> missing;   // Needed for certain.
  std::vector<std::string> doubtful;  // Not here, and perhaps not on the hub.

  bool usable() const { return !folder.empty() && missing.empty(); }
};

absl::StatusOr<CacheState> Inspect(const RepoCache& cache,
                                   const std::string& revision,
                                   ModelFiles files) {
  const std::optional<std::string> commit = cache.FindCommit(revision);
  if (!commit) return CacheState();
  const Snapshot snapshot{*commit, cache.Snapshot(*commit),
                          cache.FindListing(*commit)};
  CacheState state{snapshot.folder};
  ASSIGN_OR_RETURN(state.missing, snapshot.Missing(files));
  for (const char* path : snapshot.OptionalFiles()) {
    if (!snapshot.listing && !snapshot.Has(path) &&
        !cache.IsKnownAbsent(*commit, path)) {
      state.doubtful.emplace_back(path);
    }
  }
  return state;
}

absl::Status OfflineError(const Settings& settings, const CacheState& state) {
  const std::string lack =
      state.folder.empty() ? "the model" : absl::StrJoin(state.missing, ", ");
  return Error(StatusCode::kNotFound,
               "no such folder here, and the cache in %s lacks %s; unset "
               "HF_HUB_OFFLINE to download it",
               settings.cache.native(), lack);
}

absl::Status UnlistedError(const std::string& path) {
  if (path == kWeights) {
    return Error(
        StatusCode::kNotFound,
        "it has neither %s nor %s; Lockstep reads only safetensors, so "
        "choose a copy of the model in that format",
        kWeights, kIndex);
  }
  return Error(
      StatusCode::kNotFound,
      "it has no %s; choose a complete model in the transformers format", path);
}

absl::StatusOr<Snapshot> Describe(RemoteRepo& remote, const RepoCache& cache) {
  ASSIGN_OR_RETURN(const std::string commit, remote.ResolveCommit());
  ASSIGN_OR_RETURN(Listing listing, remote.ListFiles(commit));
  return Snapshot{commit, cache.Snapshot(commit), std::move(listing)};
}

absl::Status DownloadMissing(RemoteRepo& remote, const RepoCache& cache,
                             const Snapshot& snapshot, ModelFiles files) {
  ASSIGN_OR_RETURN(const auto paths, snapshot.Missing(files));
  for (const std::string& path : paths) {
    if (snapshot.Listed(path) == nullptr) return UnlistedError(path);
  }
  for (const std::string& path : paths) {
    RETURN_IF_ERROR(WithContext(
        Download(remote, cache, snapshot.commit, path, *snapshot.Listed(path)),
        path));
  }
  if (std::ranges::count(paths, kIndex) == 0) return absl::OkStatus();
  return DownloadMissing(remote, cache, snapshot, files);  // Now the shards.
}

// Notes that the snapshot is complete. This comes last, so that a revision
// keeps its old commit until the new one works.
void Record(const RepoCache& cache, const std::string& revision,
            const Snapshot& snapshot) {
  absl::Status status = cache.SaveListing(snapshot.commit, *snapshot.listing);
  status.Update(cache.SaveRevision(revision, snapshot.commit));
  if (!status.ok()) {
    LogWarning("the next start will ask the hub again: %s", status.message());
  }
}

fs::path UseUnconfirmed(const CacheState& state, std::string_view reason) {
  LogWarning("using %s without %s, which the model may or may not have: %s",
             state.folder.native(), absl::StrJoin(state.doubtful, ", "),
             reason);
  return state.folder;
}

}  // namespace

absl::StatusOr<fs::path> EnsureSnapshot(const Settings& settings,
                                        const RepoName& name,
                                        ModelFiles files) {
  const RepoCache cache(settings.cache, name.id);
  ASSIGN_OR_RETURN(const CacheState state,
                   Inspect(cache, name.revision, files));
  if (state.usable() && state.doubtful.empty()) return state.folder;
  if (settings.offline) {
    if (state.usable()) return UseUnconfirmed(state, "HF_HUB_OFFLINE is set");
    return OfflineError(settings, state);
  }

  const Patience full = {kAttempts, settings.stall_timeout};
  // A doubt is settled for the cached commit, so it never fetches new weights.
  RemoteRepo asked =
      state.usable()
          ? RemoteRepo(settings, {name.id, state.folder.filename()}, kBrief)
          : RemoteRepo(settings, name, full);
  const absl::StatusOr<Snapshot> snapshot = Describe(asked, cache);
  if (!snapshot.ok() && state.usable()) {
    return UseUnconfirmed(state, std::string(snapshot.status().message()));
  }
  RETURN_IF_ERROR(snapshot.status());

  RemoteRepo remote(settings, name, full);
  RETURN_IF_ERROR(DownloadMissing(remote, cache, *snapshot, files));
  Record(cache, name.revision, *snapshot);
  return snapshot->folder;
}

}  // namespace lockstep::hub
