#ifndef LOCKSTEP_CORE_BACKEND_H_
#define LOCKSTEP_CORE_BACKEND_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"

namespace lockstep {

// One way of running models. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // The key in the registry, such as "cpu".
  virtual std::string Name() const = 0;

  // Whether it can be used on this machine.
  virtual bool Available() const = 0;
  // The same, as far as can be told without loading a driver.
  virtual bool SeemsAvailable() const { return Available(); }

  // `path` is a folder or a Hugging Face id, or the name of a served model.
  virtual absl::StatusOr<std::unique_ptr<TextModel>> LoadModel(
      const std::string& path, const LoadOptions& options) const = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_BACKEND_H_
