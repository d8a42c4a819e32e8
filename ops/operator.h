#ifndef LOCKSTEP_OPS_OPERATOR_H_
#define LOCKSTEP_OPS_OPERATOR_H_

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "ops/handle.h"
#include "ops/instance_cache.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// The plain implementation that all others are tested against.
inline constexpr int kReferenceSlot = 0;
// What runs when a call names no slot.
inline constexpr int kTunedSlot = 1;
// PyTorch's kernels, in a build with LOCKSTEP_ATEN.
inline constexpr int kAtenSlot = 8;
inline constexpr int kSlotCount = 32;

// The error for a call of slot `index`, where `device` has only `slots`.
absl::Status NoSuchSlot(int index, DeviceType device,
                        std::span<const int> slots);

// An implementation of `Op`. Specialize it, derive from `Op`, override Run(),
// and name it in LOCKSTEP_REGISTER_OPERATOR. A constructor may take the call's
// arguments and plan from their geometry and scalars, but not their memory.
template <typename Op, DeviceType Device, int Index>
class Operator;

// Gives `Op` its Call(). `Op` states the contract, and has a `kName` and a
// static `Check(arguments...)`. `First` is a view, and picks the device.
//
// If a bad value in a tensor could take a kernel out of bounds, `Op` also has a
// static `CheckValues(arguments...)`. It reads host memory, and needs Check()
// to have passed. Call() trusts its caller, and leaves that out.
template <typename Op, typename First, typename... Rest>
class OperatorBase : public Instance {
 public:
  static absl::Status Call(const First& first, const Rest&... rest) {
    return Call(Handle{}, Config{}, first, rest...);
  }

  // The contract is checked, and an instance built, the first time that a
  // thread sees a geometry.
  static absl::Status Call(const Handle& handle, const Config& config,
                           const First& first, const Rest&... rest) {
    const int index =
        config.implementation_index.value_or(DefaultIndex(first.device()));
    InstanceKey key;
    key.Add(index);
    key.Add(first);
    (key.Add(rest), ...);

    thread_local InstanceCache cache;
    cache.ClearIfOlderThan(cache_generation.load(std::memory_order_relaxed));
    Instance* instance = cache.Find(key);
    if (instance == nullptr) {
      ASSIGN_OR_RETURN(std::unique_ptr<Instance> created,
                       WithContext(Create(index, first, rest...), Op::kName));
      instance = cache.Insert(key, std::move(created));
    }
    return static_cast<OperatorBase*>(instance)->Run(handle, first, rest...);
  }

  // Makes every thread drop its instances at its next call.
  static void ClearCache() { ++cache_generation; }

  static std::vector<int> ActiveImplementationIndices(DeviceType device) {
    std::vector<int> indices;
    for (int index = 0; index < kSlotCount; ++index) {
      if (Slot(device, index) != nullptr) indices.push_back(index);
    }
    return indices;
  }

  template <DeviceType Device, int Index>
  static bool Register() {
    static_assert(Index >= 0 && Index < kSlotCount);
    using Implementation = Operator<Op, Device, Index>;
    Slot(Device, Index) = [](const First& first,
                             const Rest&... rest) -> std::unique_ptr<Instance> {
      if constexpr (std::is_default_constructible_v<Implementation>) {
        return std::make_unique<Implementation>();
      } else {
        return std::make_unique<Implementation>(first, rest...);
      }
    };
    return true;
  }

 private:
  friend Op;
  using Factory = std::unique_ptr<Instance> (*)(const First&, const Rest&...);

  OperatorBase() = default;

  virtual absl::Status Run(const Handle& handle, const First& first,
                           const Rest&... rest) = 0;

  static Factory& Slot(DeviceType device, int index) {
    static std::array<std::array<Factory, kSlotCount>, 2> factories = {};
    return factories[static_cast<int>(device)][index];
  }

  static int DefaultIndex(DeviceType device) {
    return Slot(device, kTunedSlot) != nullptr ? kTunedSlot : kReferenceSlot;
  }

  static absl::StatusOr<std::unique_ptr<Instance>> Create(int index,
                                                          const First& first,
                                                          const Rest&... rest) {
    if (index < 0 || index >= kSlotCount ||
        Slot(first.device(), index) == nullptr) {
      return NoSuchSlot(index, first.device(),
                        ActiveImplementationIndices(first.device()));
    }
    RETURN_IF_ERROR(Op::Check(first, rest...));
    return Slot(first.device(), index)(first, rest...);
  }

  static inline std::atomic<uint64_t> cache_generation = 0;
};

}  // namespace lockstep::ops

#define LOCKSTEP_REGISTER_OPERATOR(Op, device, index)               \
  [[maybe_unused]] static const bool LOCKSTEP_CONCAT(kRegistered,   \
                                                     __COUNTER__) = \
      Op::Register<::lockstep::ops::DeviceType::device, index>()

#endif  // LOCKSTEP_OPS_OPERATOR_H_
