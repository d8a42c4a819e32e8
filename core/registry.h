#ifndef LOCKSTEP_CORE_REGISTRY_H_
#define LOCKSTEP_CORE_REGISTRY_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend.h"
#include "core/options.h"
#include "core/text_model.h"

// Adds the default-constructed `Class` to the global registry before main().
#define LOCKSTEP_REGISTER_BACKEND(Class)               \
  [[maybe_unused]] const bool k##Class##Registered =   \
      (::lockstep::BackendRegistry::Global().Register( \
           std::make_shared<Class>()),                 \
       true)

namespace lockstep {

// Backends by name. Thread-safe.
class BackendRegistry {
 public:
  // Holds the backends that are linked into this program.
  static BackendRegistry& Global();

  // Replaces a backend of the same name.
  void Register(std::shared_ptr<const Backend> backend);

  // NotFound, with the names that there are.
  absl::StatusOr<std::shared_ptr<const Backend>> Get(
      const std::string& name) const;

  // The names, sorted.
  std::vector<std::string> List() const;

  // The backends, sorted by name.
  std::vector<std::shared_ptr<const Backend>> All() const;

  // The first available of "cuda", "cpu", and then the rest by name.
  absl::StatusOr<std::shared_ptr<const Backend>> Default(
      bool (Backend::*available)() const = &Backend::Available) const;

  // Uses `options.backend`, or else Default(), and never tries another.
  // FailedPrecondition if it is not available. A failed load names it.
  absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& options) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Backend>> backends_;
};

// Loads a model through the global registry.
absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
    const std::string& path, const LoadOptions& options = {});

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_REGISTRY_H_
