#include "core/registry.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep {

BackendRegistry& BackendRegistry::Global() {
  static auto* const kRegistry = new BackendRegistry();
  return *kRegistry;
}

void BackendRegistry::Register(std::shared_ptr<const Backend> backend) {
  const std::string name = backend->Name();
  const std::lock_guard lock(mutex_);
  backends_[name] = std::move(backend);
}

absl::StatusOr<std::shared_ptr<const Backend>> BackendRegistry::Get(
    const std::string& name) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = backends_.find(name); found != backends_.end()) {
      return found->second;
    }
  }
  return Error(absl::StatusCode::kNotFound,
               "backend \"%s\" is not registered; this build has [%s]", name,
               absl::StrJoin(List(), ", "));
}

std::vector<std::string> BackendRegistry::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(backends_.size());
  for (const auto& [name, backend] : backends_) names.push_back(name);
  return names;
}

std::vector<std::shared_ptr<const Backend>> BackendRegistry::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const Backend>> all;
  all.reserve(backends_.size());
  for (const auto& [name, backend] : backends_) all.push_back(backend);
  return all;
}

absl::StatusOr<std::shared_ptr<const Backend>> BackendRegistry::Default(
    bool (Backend::*available)() const) const {
  std::vector<std::string> candidates = List();
  candidates.insert(candidates.begin(), {"cuda", "cpu"});
  for (const std::string& name : candidates) {
    auto backend = Get(name);
    if (backend.ok() && (**backend.*available)()) return backend;
  }
  return absl::FailedPreconditionError(
      "no backend is available on this machine");
}

absl::StatusOr<std::unique_ptr<TextModel>> BackendRegistry::LoadModel(
    const std::string& path, const LoadOptions& options) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Backend> backend,
                   options.backend.empty() ? Default() : Get(options.backend));
  const std::string subject =
      absl::StrFormat("backend \"%s\"", backend->Name());
  if (!backend->Available()) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "%s is not available on this machine", subject);
  }
  return WithContext(backend->LoadModel(path, options), subject);
}

absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
    const std::string& path, const LoadOptions& options) {
  return BackendRegistry::Global().LoadModel(path, options);
}

}  // namespace lockstep
