#ifndef LOCKSTEP_TESTS_SIMULATOR_RUNTIME_HANDLES_H_
#define LOCKSTEP_TESTS_SIMULATOR_RUNTIME_HANDLES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

namespace lockstep::simulator {

// The objects behind one kind of the runtime's handles. No handle is given out
// twice, so a stale one finds nothing.
template <typename Handle, typename Object>
class Handles {
 public:
  Handle Add(std::shared_ptr<Object> object) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nobody follows the pointer.
    const auto handle = reinterpret_cast<Handle>(last_ += 0x100);
    objects_[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> Find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  bool Remove(Handle handle) { return objects_.erase(handle) > 0; }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  uintptr_t last_ = 0;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_RUNTIME_HANDLES_H_
