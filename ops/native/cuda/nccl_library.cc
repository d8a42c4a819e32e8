#include "ops/native/cuda/nccl_library.h"

#include <dlfcn.h>

#include "core/status_macros.h"

namespace lockstep::ops::cuda {
namespace {

constexpr const char* kFile = "libnccl.so.2";
// The first release that was built for CUDA 13.
constexpr int kLeastVersion = NCCL_VERSION(2, 27, 0);
constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;

std::string VersionText(int code) {
  const int major_unit = code < NCCL_VERSION(2, 9, 0) ? 1000 : 10000;
  return absl::StrFormat("%d.%d.%d", code / major_unit, code % major_unit / 100,
                         code % 100);
}

template <typename Function>
absl::Status Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function != nullptr) return absl::OkStatus();
  return Error(kUnusable, "%s has no %s", kFile, name);
}

absl::StatusOr<NcclLibrary> Load() {
  void* const file = dlopen(kFile, RTLD_NOW | RTLD_LOCAL);
  if (file == nullptr) {
    return Error(kUnusable,
                 "--tp above 1 on GPUs needs NCCL; install it, or add its "
                 "folder to LD_LIBRARY_PATH (%s)",
                 dlerror());
  }
  decltype(&ncclGetVersion) get_version = nullptr;
  RETURN_IF_ERROR(Find(file, "ncclGetVersion", get_version));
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
  RETURN_IF_ERROR(Find(file, "ncclGetErrorString", nccl.get_error_string));
  RETURN_IF_ERROR(Find(file, "ncclGetLastError", nccl.get_last_error));
  RETURN_IF_ERROR(Find(file, "ncclGetUniqueId", nccl.get_unique_id));
  RETURN_IF_ERROR(
      Find(file, "ncclCommInitRankConfig", nccl.comm_init_rank_config));
  RETURN_IF_ERROR(
      Find(file, "ncclCommGetAsyncError", nccl.comm_get_async_error));
  RETURN_IF_ERROR(Find(file, "ncclCommAbort", nccl.comm_abort));
  RETURN_IF_ERROR(Find(file, "ncclAllGather", nccl.all_gather));
  RETURN_IF_ERROR(Find(file, "ncclAllReduce", nccl.all_reduce));
  return nccl;
}

}  // namespace

absl::StatusOr<const NcclLibrary*> NcclLibrary::Open() {
  static const auto& library = *new absl::StatusOr<NcclLibrary>(Load());
  RETURN_IF_ERROR(library.status());
  return &*library;
}

absl::Status NcclLibrary::ToStatus(ncclResult_t result,
                                   std::string_view call) const {
  if (result == ncclSuccess || result == ncclInProgress) {
    return absl::OkStatus();
  }
  const std::string_view account = get_last_error(nullptr);
  return Error(result == ncclRemoteError ? absl::StatusCode::kUnavailable
                                         : absl::StatusCode::kInternal,
               "%s failed with %s%s%s", call, get_error_string(result),
               account.empty() ? "" : ": ", account);
}

}  // namespace lockstep::ops::cuda
