#include "ops/native/cuda/nccl_library.h"

#include "core/status_macros.h"
#include "ops/native/cuda/shared_library.h"

namespace lockstep::ops::cuda {
namespace {

// The first release that was built for CUDA 13.
constexpr int kLeastVersion = NCCL_VERSION(2, 27, 0);

std::string VersionText(int code) {
  const int major_unit = code < NCCL_VERSION(2, 9, 0) ? 1000 : 10000;
  return absl::StrFormat("%d.%d.%d", code / major_unit, code % major_unit / 100,
                         code % 100);
}

absl::StatusOr<NcclLibrary> LoadNccl() {
  constexpr const char* kFile = "libnccl.so.2";
  constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;
  SharedLibrary file(kFile);
  if (!file.status().ok()) {
    return Error(kUnusable,
                 "--tp above 1 on GPUs needs NCCL; install it, or add its "
                 "folder to LD_LIBRARY_PATH (%s)",
                 file.status().message());
  }
  decltype(&ncclGetVersion) get_version = nullptr;
  file.Find("ncclGetVersion", get_version);
  RETURN_IF_ERROR(file.status());
  int version = 0;
  if (get_version(&version) != ncclSuccess) {
    return Error(kUnusable, "%s does not tell its version", kFile);
  }
  if (version < kLeastVersion) {
    return Error(kUnusable,
                 "--tp above 1 on GPUs needs NCCL %s or later, but %s is %s",
                 VersionText(kLeastVersion), kFile, VersionText(version));
  }

  NcclLibrary nccl = {.version = VersionText(version)};
  file.Find("ncclGetErrorString", nccl.get_error_string);
  file.Find("ncclGetLastError", nccl.get_last_error);
  file.Find("ncclGetUniqueId", nccl.get_unique_id);
  file.Find("ncclCommInitRankConfig", nccl.comm_init_rank_config);
  file.Find("ncclCommGetAsyncError", nccl.comm_get_async_error);
  file.Find("ncclCommAbort", nccl.comm_abort);
  file.Find("ncclAllGather", nccl.all_gather);
  file.Find("ncclAllReduce", nccl.all_reduce);
  RETURN_IF_ERROR(file.status());
  return nccl;
}

}  // namespace

absl::StatusOr<const NcclLibrary*> NcclLibrary::Open() {
  static const auto& library = *new absl::StatusOr<NcclLibrary>(LoadNccl());
  RETURN_IF_ERROR(library.status());
  return &*library;
}

absl::Status NcclLibrary::ToStatus(ncclResult_t result,
                                   std::string_view call) const {
  if (result == ncclSuccess || result == ncclInProgress) {
    return absl::OkStatus();
  }
  const std::string_view account = get_last_error(nullptr);
  auto code = absl::StatusCode::kInternal;
  if (result == ncclRemoteError) code = absl::StatusCode::kUnavailable;
  // NCCL has no result of its own for that.
  if (account.find("out of memory") != std::string_view::npos ||
      account.find("Failed to CUDA calloc") != std::string_view::npos ||
      account.find("Failed to CUDA malloc") != std::string_view::npos) {
    code = absl::StatusCode::kResourceExhausted;
  }
  return Error(code, "%s failed with %s%s%s", call, get_error_string(result),
               account.empty() ? "" : ": ", account);
}

}  // namespace lockstep::ops::cuda
