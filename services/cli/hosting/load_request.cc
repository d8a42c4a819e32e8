#include "services/cli/hosting/load_request.h"

#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "services/cli/hosting/model_name.h"
#include "worker/option_checks.h"

namespace lockstep {
namespace {

std::string DescribeSetting(const char* field, int value) {
  return value == 0 ? absl::StrCat("the workers' own ", field)
                    : absl::StrCat(field, " ", value);
}

}  // namespace

absl::Status CheckLoadRequest(const ModelHost::LoadRequest& request) {
  RETURN_IF_ERROR(CheckModelName(request.name));
  const std::string& backend = request.backend;
  if (!backend.empty() && backend != "cpu" && backend != "cuda") {
    return Invalid(R"(`backend` is "%.200s"; it must be cpu, cuda or empty)",
                   backend);
  }
  for (const absl::Status& check : {
           WithContext(CheckEngineOptions({.context = request.context_length}),
                       "`context_length`"),
           WithContext(
               CheckEngineOptions({.max_running = request.parallel_slots}),
               "`parallel_slots`"),
           WithContext(CheckEngineOptions({.threads = request.threads}),
                       "`threads`"),
       }) {
    RETURN_IF_ERROR(check);
  }
  return absl::OkStatus();
}

EngineOptions WithLoadOptions(EngineOptions options,
                              const ModelHost::LoadRequest& request) {
  if (!request.backend.empty()) options.device = request.backend;
  if (request.context_length != 0) options.context = request.context_length;
  if (request.parallel_slots != 0) options.max_running = request.parallel_slots;
  if (request.threads != 0) options.threads = request.threads;
  return options;
}

std::string DescribeMismatch(const ModelHost::LoadRequest& request,
                             const ModelInfo& served,
                             const EngineOptions& started) {
  const auto differs = [](int asked, int actual) {
    return asked != 0 && asked != actual;
  };
  if (!request.backend.empty() && request.backend != served.device) {
    return "backend " + served.device;
  }
  if (differs(request.context_length, served.context_length)) {
    return DescribeSetting("context_length", served.context_length);
  }
  if (differs(request.parallel_slots, started.max_running)) {
    return DescribeSetting("parallel_slots", started.max_running);
  }
  if (differs(request.threads, started.threads)) {
    return DescribeSetting("threads", started.threads);
  }
  return "";
}

}  // namespace lockstep
