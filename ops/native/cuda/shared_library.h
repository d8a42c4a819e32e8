#ifndef LOCKSTEP_OPS_NATIVE_CUDA_SHARED_LIBRARY_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_SHARED_LIBRARY_H_

#include <dlfcn.h>

#include "absl/status/status.h"
#include "core/status_macros.h"

namespace lockstep::ops::cuda {

// Looks functions up in a library, which stays open as long as the process.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* file)
      : file_(file), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) status_ = absl::FailedPreconditionError(dlerror());
  }

  template <typename Function>
  void Find(const char* name, Function*& function) {
    if (!status_.ok()) return;
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function != nullptr) return;
    status_ = Error(absl::StatusCode::kFailedPrecondition, "%s has no %s",
                    file_, name);
  }

  // FailedPrecondition if the library or any function so far was absent.
  const absl::Status& status() const { return status_; }

 private:
  const char* file_;
  void* handle_;
  absl::Status status_;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_SHARED_LIBRARY_H_
