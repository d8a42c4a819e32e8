#include "models/hub/hub.h"

#include "absl/strings/escaping.h"
#include "core/status_macros.h"
#include "models/hub/names.h"
#include "models/hub/settings.h"
#include "models/hub/snapshot.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<ModelLocation> LocateFolder(const fs::path& path) {
  std::error_code error;
  // Links are kept, so that the model goes by the name that the user gave it.
  fs::path named = fs::absolute(path, error).lexically_normal();
  if (!named.has_filename()) named = named.parent_path();
  fs::path folder = fs::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), path.native());
  return ModelLocation{named.filename(), std::move(folder)};
}

}  // namespace

absl::StatusOr<ModelLocation> LocateModel(std::string_view model,
                                          ModelFiles files) {
  if (model.empty() || model.find('\0') != std::string_view::npos) {
    return Invalid("name a model: a folder, or a Hugging Face id (owner/name)");
  }
  const fs::path path = hub::ExpandHome(model);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return LocateFolder(path);
  if (fs::exists(status)) {
    return Invalid("\"%s\" is a file; name the folder that holds config.json",
                   absl::Utf8SafeCEscape(path.native()));
  }

  const absl::StatusOr<hub::RepoName> name = hub::RepoName::Parse(model);
  if (!name.ok() && error == std::errc::permission_denied) {
    return absl::ErrnoToStatus(error.value(),
                               absl::Utf8SafeCEscape(path.native()));
  }
  RETURN_IF_ERROR(name.status());
  ASSIGN_OR_RETURN(const auto settings, hub::Settings::FromEnvironment());
  ASSIGN_OR_RETURN(
      fs::path folder,
      WithContext(hub::EnsureSnapshot(settings, *name, files), name->id));
  return ModelLocation{name->id, std::move(folder)};
}

}  // namespace lockstep
