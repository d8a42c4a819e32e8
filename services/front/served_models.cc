#include "services/front/served_models.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

absl::Status StillLoading() {
  return absl::UnavailableError(
      "the model is still loading; try again shortly");
}

}  // namespace

absl::Status ServedModels::Add(std::shared_ptr<EngineTextModel> model) {
  const std::lock_guard lock(mutex_);
  std::string name = model->Info().name;
  if (std::ranges::count(entries_, name, &Entry::name) > 0) {
    return Error(absl::StatusCode::kAlreadyExists,
                 R"(a model named "%s" is served already)", name);
  }
  entries_.push_back(
      {std::move(name), std::move(model), std::chrono::system_clock::now()});
  loading_ = false;
  Announce();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<EngineTextModel>> ServedModels::Remove(
    const std::string& name) {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(const auto entry, Locate(name));
  std::shared_ptr<EngineTextModel> model = entry->model;
  std::erase(down_, entry->name);
  entries_.erase(entry);
  Announce();
  return model;
}

void ServedModels::Replace(const std::string& name,
                           std::shared_ptr<EngineTextModel> model) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) return;
  std::erase(down_, name);
  entry->name = model->Info().name;
  entry->model.swap(model);
  entry->added = std::chrono::system_clock::now();
  Announce();
}

absl::StatusOr<std::shared_ptr<EngineTextModel>> ServedModels::Find(
    const std::string& name) const {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(const auto entry, Locate(name));
  return entry->model;
}

absl::StatusOr<std::vector<ServedModels::Entry>> ServedModels::List() const {
  const std::lock_guard lock(mutex_);
  if (loading_) return StillLoading();
  std::vector<Entry> list = entries_;
  if (!list.empty()) list.front().is_default = true;
  std::ranges::sort(list, {}, &Entry::name);
  return list;
}

void ServedModels::SetLive(const std::string& name, bool live) {
  const std::lock_guard lock(mutex_);
  std::erase(down_, name);
  if (!live) down_.push_back(name);
  Announce();
}

void ServedModels::StopBeingReady() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  Announce();
}

bool ServedModels::ready() const {
  const std::lock_guard lock(mutex_);
  return IsReady();
}

void ServedModels::WatchReadiness(std::function<void(bool)> watcher) {
  const std::lock_guard lock(mutex_);
  watcher_ = std::move(watcher);
  Announce();
}

absl::StatusOr<std::vector<ServedModels::Entry>::const_iterator>
ServedModels::Locate(const std::string& name) const {
  if (loading_) return StillLoading();
  if (entries_.empty()) {
    return absl::NotFoundError(
        "no model is served here; load one with Backend.LoadModel");
  }
  if (name.empty()) return entries_.begin();
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found != entries_.end()) return found;
  const auto quote = [](std::string* out, const Entry& entry) {
    absl::StrAppendFormat(out, R"("%s")", entry.name);
  };
  return Error(absl::StatusCode::kNotFound,
               R"(model "%.200s" is not served here; name %s, or none)", name,
               absl::StrJoin(entries_, ", ", quote));
}

bool ServedModels::IsReady() const {
  if (stopping_) return false;
  return std::ranges::any_of(entries_, [this](const Entry& entry) {
    return std::ranges::count(down_, entry.name) == 0;
  });
}

void ServedModels::Announce() const {
  if (watcher_) watcher_(IsReady());
}

}  // namespace lockstep
