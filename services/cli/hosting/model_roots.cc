#include "services/cli/hosting/model_roots.h"

#include <algorithm>
#include <climits>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/status_macros.h"
#include "models/hub/settings.h"
#include "models/tokenizer/unicode.h"
#include "services/cli/hosting/model_name.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// With no ".", ".." or final slash. It does not look at the disk.
fs::path Tidy(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

// By whole names, so that /models-old is not within /models.
bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

absl::StatusOr<ModelRoots> ModelRoots::Open(
    std::span<const std::string> folders) {
  ModelRoots roots;
  for (const std::string& folder : folders) {
    const fs::path path = hub::ExpandHome(folder);
    std::error_code error;
    fs::path real = fs::canonical(path, error);
    if (error || !fs::is_directory(real, error)) {
      return Invalid(R"(--model-root "%s": %s)", folder,
                     error ? error.message() : "Not a directory");
    }
    roots.roots_.push_back({Tidy(fs::absolute(path, error)), std::move(real)});
  }
  return roots;
}

absl::StatusOr<ModelLocation> ModelRoots::Locate(
    const std::string& path) const {
  if (path.size() >= PATH_MAX || path.find('\0') != std::string::npos) {
    return Invalid("`path` must be under %d bytes, with no NUL", PATH_MAX);
  }
  // Even a look at a path outside would tell whether it exists, so ".." is
  // settled first, and the walk starts from a root.
  bool spelled_within = roots_.empty() && fs::path(path).is_relative();
  for (const Root& root : roots_) {
    for (const fs::path& base : {root.given, root.real}) {
      const fs::path full = Tidy(base / path);
      if (!IsWithin(full, base)) continue;
      spelled_within = true;
      fs::path folder = Descend(root.real, full.lexically_relative(base));
      if (folder.empty()) continue;
      return ModelLocation{NameOfModelAt(full), std::move(folder)};
    }
  }
  if (!spelled_within) {
    return Error(absl::StatusCode::kPermissionDenied,
                 R"("%s" is outside the model roots (--model-root))", path);
  }
  return Error(absl::StatusCode::kNotFound,
               R"(there is no "%s" within the model roots (--model-root); )"
               "links out of them are not followed, and nothing is downloaded",
               path);
}

absl::Status ModelRoots::CheckFiles(const fs::path& folder) const {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const fs::file_status status = fs::status(Resolve(entry->path()), ignored);
    if (!fs::is_regular_file(status) && !fs::is_directory(status)) {
      return Error(absl::StatusCode::kPermissionDenied,
                   "the model's \"%s\" does not lead to a regular file within "
                   "the model roots (--model-root)",
                   absl::CHexEscape(entry->path().filename().native()));
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "the model's folder");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DiscoveredModel>> ModelRoots::Discover(
    const std::string& path, const std::stop_token& stop) const {
  if (roots_.empty()) {
    return absl::FailedPreconditionError(
        "the server has nowhere to look; start it with --model-root DIR");
  }
  std::vector<fs::path> starts;
  if (path.empty()) {
    for (const Root& root : roots_) starts.push_back(root.real);
  } else {
    ASSIGN_OR_RETURN(ModelLocation location, Locate(path));
    starts.push_back(std::move(location.folder));
  }

  std::set<fs::path> seen;  // Roots may overlap.
  const auto may_read = [&](const fs::path& folder) {
    // The API carries a path as UTF-8.
    const std::string& name = folder.native();
    return tokenization::IsUtf8(name) && seen.insert(folder).second &&
           CheckFiles(folder).ok();
  };
  std::vector<DiscoveredModel> models;
  const auto keep = [&models](DiscoveredModel model) {
    models.push_back(std::move(model));
    return true;
  };
  for (const fs::path& start : starts) {
    // A root may have been replaced by a link since the server started.
    if (Resolve(start).empty()) continue;
    RETURN_IF_ERROR(lockstep::Discover(start, keep, {stop, may_read}));
  }
  return models;
}

fs::path ModelRoots::Resolve(const fs::path& path) const {
  std::error_code ignored;
  const fs::path real = fs::canonical(path, ignored);
  const auto holds = [&real](const Root& root) {
    return IsWithin(real, root.real);
  };
  return std::ranges::any_of(roots_, holds) ? real : fs::path();
}

// A step at a time, so that a path cannot go out by one link and come back by
// another. Empty unless it ends at a folder.
fs::path ModelRoots::Descend(fs::path folder, const fs::path& relative) const {
  for (const fs::path& name : relative) {
    folder = Resolve(folder / name);
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) return {};
  }
  return folder;
}

}  // namespace lockstep
