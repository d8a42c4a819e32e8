#ifndef LOCKSTEP_SERVICES_TEXT_CALLBACK_SCOPE_H_
#define LOCKSTEP_SERVICES_TEXT_CALLBACK_SCOPE_H_

#include <utility>

#include "core/engine.h"

namespace lockstep {

// Marks work that may run a reader's callback, and that closing the model over
// `engine` has to wait for. From within it, Close() would wait for itself.
class CallbackScope {
 public:
  // `engine` is only compared, and may be gone.
  explicit CallbackScope(const Engine* engine)
      : engine_(engine), outer_(std::exchange(innermost, this)) {}
  CallbackScope(const CallbackScope&) = delete;
  ~CallbackScope() { innermost = outer_; }

  // Whether the calling thread is within such a scope.
  static bool IsActive(const Engine* engine) {
    const CallbackScope* scope = innermost;
    while (scope != nullptr && scope->engine_ != engine) scope = scope->outer_;
    return scope != nullptr;
  }

 private:
  static inline thread_local const CallbackScope* innermost = nullptr;

  const Engine* const engine_;
  const CallbackScope* const outer_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_CALLBACK_SCOPE_H_
