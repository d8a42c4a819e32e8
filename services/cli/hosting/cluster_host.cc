#include "services/cli/hosting/cluster_host.h"

#include "core/status_macros.h"
#include "services/cli/hosting/load_request.h"

namespace lockstep {
namespace {

absl::Status WorkersDecide(std::string_view what) {
  return Error(absl::StatusCode::kFailedPrecondition,
               "%s; a router serves only what its workers were started with",
               what);
}

}  // namespace

absl::StatusOr<ModelHost::Loaded> ClusterHost::Load(
    const LoadRequest& request, const std::stop_token& /*stop*/) {
  RETURN_IF_ERROR(CheckLoadRequest(request));
  const auto model = models_.Find(request.path);
  if (absl::IsNotFound(model.status())) {
    return WorkersDecide(std::string(model.status().message()));
  }
  RETURN_IF_ERROR(model.status());

  const ModelInfo& info = (*model)->Info();
  const bool renames = !request.name.empty() && request.name != info.name;
  const std::string mismatch =
      renames ? "that name" : DescribeMismatch(request, info, {});
  if (mismatch.empty()) return Loaded{.name = info.name};
  return WorkersDecide(
      absl::StrFormat(R"("%s" is served with %s)", info.name, mismatch));
}

absl::StatusOr<bool> ClusterHost::Close(const std::string& name) {
  RETURN_IF_ERROR(models_.Find(name).status());
  return false;
}

absl::StatusOr<std::vector<DiscoveredModel>> ClusterHost::Discover(
    const std::string& /*path*/, const std::stop_token& /*stop*/) {
  return absl::FailedPreconditionError(
      "a router has no model files; run `lockstep models` where the workers "
      "are");
}

}  // namespace lockstep
